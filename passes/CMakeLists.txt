# The builder folds with the interpreter, and the interpreter decomposes with the builder.
ingot_library(ingot_ir FLAVOUR hot FOLDERS ir ir/interpret DEPS ingot_support)
ingot_library(ingot_passes FLAVOUR hot FOLDERS rewrite group memory DEPS ingot_ir)
ingot_library(ingot_integers FOLDERS integers DEPS ingot_passes)
add_subdirectory(import)
add_subdirectory(quantize)
