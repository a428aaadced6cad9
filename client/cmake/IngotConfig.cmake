# find_package(Ingot) gives the program Ingot::ingot and the function ingot_add_model.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Ingot_FOUND FALSE)
  set(Ingot_NOT_FOUND_MESSAGE "Ingot needs CMake 3.20 or later.")
  return()
endif()

# The program runs on the build machine, so a cross toolchain's root does not apply.
find_program(INGOT_EXECUTABLE ingot
             HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../Scripts"
             NO_CMAKE_FIND_ROOT_PATH DOC "Ingot's client")
if(NOT INGOT_EXECUTABLE)
  set(Ingot_FOUND FALSE)
  set(Ingot_NOT_FOUND_MESSAGE "The program ingot is missing; set INGOT_EXECUTABLE to its path.")
  return()
endif()

if(NOT TARGET Ingot::ingot)
  add_executable(Ingot::ingot IMPORTED)
  set_target_properties(Ingot::ingot PROPERTIES IMPORTED_LOCATION "${INGOT_EXECUTABLE}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/IngotAddModel.cmake")
