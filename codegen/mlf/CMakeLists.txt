find_package(LibArchive REQUIRED)

ingot_library(ingot_mlf DEPS ingot_package LibArchive::LibArchive)
ingot_embed(ingot_mlf MlfGlueFiles glue)
