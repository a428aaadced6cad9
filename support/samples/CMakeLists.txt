# Static, so that the client stays one file that starts quickly.
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
ingot_library(ingot_samples DEPS ingot_support)
target_include_directories(ingot_samples SYSTEM PRIVATE ${JPEG_INCLUDE_DIRS} ${PNG_INCLUDE_DIRS})
target_link_libraries(ingot_samples PRIVATE -l:libjpeg.a -l:libpng.a -l:libz.a)
