ingot_library(ingot_tflite_cases FOLDERS sweep DEPS ingot_import nlohmann_json::nlohmann_json)
add_executable(interpret_cases sweep/main.cc)
target_link_libraries(interpret_cases PRIVATE ingot_tflite_cases)
set_target_properties(interpret_cases PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

