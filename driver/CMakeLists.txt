ingot_library(ingot_driver DEPS ingot_import ingot_kernels ingot_mlf ingot_package ingot_platforms ingot_quantize ingot_samples)

# Everything that can change a compile's output is in the id, so no cache entry outlives a change.
set(id_folders codegen daemon/requests driver daemon/records passes support wire)
list(TRANSFORM id_folders PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE id_patterns)
list(TRANSFORM id_patterns APPEND /*)
file(GLOB_RECURSE id_sources CONFIGURE_DEPENDS ${id_patterns})
set(id_source ${PROJECT_BINARY_DIR}/generated/compiler_id.cc)
add_custom_command(OUTPUT ${id_source}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DPATTERNS=${id_patterns}"
          -DOUTPUT=${id_source} -P ${PROJECT_SOURCE_DIR}/cmake/CompilerId.cmake
  DEPENDS ${id_sources} ${PROJECT_SOURCE_DIR}/cmake/CompilerId.cmake
  COMMENT "Computing the compiler id" VERBATIM)
target_sources(ingot_driver PRIVATE ${id_source})
