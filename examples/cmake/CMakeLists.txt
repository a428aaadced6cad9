# With ingot on PATH, or its prefix in CMAKE_PREFIX_PATH:
#   cmake -B build -G Ninja && ninja -C build && build/classify ../shapes/triangle.bin
cmake_minimum_required(VERSION 3.20)
project(Classify LANGUAGES C)

option(PREBUILT "Link the daemon's library instead of compiling the model's sources" OFF)
set(WEIGHTS incbin CACHE STRING "How weights reach the linker: c or incbin")

find_package(Ingot REQUIRED)

if(PREBUILT)
  ingot_add_model(shapes MODEL ../shapes/shapes.tflite PREBUILT)
else()
  ingot_add_model(shapes MODEL ../shapes/shapes.tflite OPTIONS --weights ${WEIGHTS})
endif()

add_executable(classify ../shapes/classify.c)
target_link_libraries(classify PRIVATE shapes)
