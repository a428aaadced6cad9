ingot_library(ingot_loops FOLDERS target loops DEPS ingot_ir)
add_subdirectory(kernels)
