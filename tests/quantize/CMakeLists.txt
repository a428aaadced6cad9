add_executable(make_sr_data ${PROJECT_SOURCE_DIR}/examples/super_resolution/make_data.cc)
target_link_libraries(make_sr_data PRIVATE ingot_onnx_writer ingot_samples)
set_target_properties(make_sr_data PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

ingot_test(quantize_test
  DEPS ingot_eval ingot_import ingot_onnx_writer ingot_quantize ingot_tflite_writer ingot_workspace
  PROGRAMS make_sr_data)
