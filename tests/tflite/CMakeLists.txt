ingot_library(ingot_tflite_cases FOLDERS sweep DEPS ingot_import nlohmann_json::nlohmann_json)
add_executable(interpret_cases sweep/main.cc)
target_link_libraries(interpret_cases PRIVATE ingot_tflite_cases)
set_target_properties(interpret_cases PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

ingot_test(tflite_test DEPS ingot_tflite_cases ingot_tflite_writer)
target_compile_definitions(tflite_test PRIVATE INGOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
