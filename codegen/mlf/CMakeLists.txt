ingot_library(ingot_mlf DEPS ingot_package ingot_archives)
ingot_embed(ingot_mlf MlfGlueFiles glue)
