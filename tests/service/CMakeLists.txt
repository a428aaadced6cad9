pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

ingot_test(service_test
  DEPS ingot_workspace ingot_access ingot_driver ingot_load ingot_remote_cache ingot_remote_api ingot_onnx_writer
       ingot_tflite_writer gRPC::grpc++ protobuf::libprotobuf PkgConfig::HTTPLIB)
