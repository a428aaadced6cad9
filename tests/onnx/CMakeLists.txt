ingot_test(onnx_test DEPS ingot_cases ingot_onnx_writer ingot_testing)
target_compile_definitions(onnx_test PRIVATE INGOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
