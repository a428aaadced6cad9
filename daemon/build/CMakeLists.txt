ingot_library(ingot_build FOLDERS . library
  DEPS ingot_compiler ingot_cache ingot_load ingot_monitor ingot_tuning_records ingot_wire
       gRPC::grpc++ protobuf::libprotobuf)
