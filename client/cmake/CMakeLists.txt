# The package behind find_package(Ingot). The build folder has the layout of an installation, so it
# serves as one too.
set(package ${PROJECT_BINARY_DIR}/lib/cmake/Ingot)
foreach(file IngotConfig.cmake IngotAddModel.cmake IngotWriteFlags.cmake)
  configure_file(${file} ${package}/${file} COPYONLY)
endforeach()
configure_file(IngotConfigVersion.cmake.in ${package}/IngotConfigVersion.cmake @ONLY)
