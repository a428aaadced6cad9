pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

ingot_library(ingot_requests FOLDERS . calibration library sandbox
  DEPS ingot_backends ingot_driver ingot_cache ingot_load ingot_monitor ingot_remote_cache
       ingot_tuning_records ingot_wire gRPC::grpc++ protobuf::libprotobuf)
target_link_libraries(ingot_requests PRIVATE PkgConfig::SECCOMP)
ingot_embed(ingot_requests CalibrationDriverFiles calibration/driver)
target_compile_definitions(ingot_requests PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
