ingot_test(e2e_test
  DEPS ingot_workspace ingot_onnx_writer ingot_tflite_writer ingot_runner ingot_wire
       gRPC::grpc++ protobuf::libprotobuf)
