ingot_test(tflite_test DEPS ingot_cases ingot_tflite_writer)
target_compile_definitions(tflite_test PRIVATE INGOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
