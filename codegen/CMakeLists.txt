ingot_library(ingot_loops FOLDERS target loops DEPS ingot_ir)
add_subdirectory(kernels)

ingot_library(ingot_package FLAVOUR hot FOLDERS package DEPS ingot_loops ingot_passes ZLIB::ZLIB)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate) # Its CRC-32 is four times as quick.
target_link_libraries(ingot_package PUBLIC absl::synchronization PRIVATE PkgConfig::DEFLATE)
ingot_embed(ingot_package RuntimeFiles runtime)
add_subdirectory(mlf)
