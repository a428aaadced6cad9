find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Every folder with a CMakeLists.txt is a suite, or a library that suites share.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
