ingot_library(ingot_loops FOLDERS target loops DEPS ingot_ir)
add_subdirectory(kernels)

ingot_library(ingot_package FLAVOUR hot FOLDERS package DEPS ingot_loops ingot_passes ZLIB::ZLIB)
ingot_embed(ingot_package RuntimeFiles runtime)
add_subdirectory(mlf)
