ingot_library(ingot_build DEPS ingot_compiler ingot_cache ingot_wire gRPC::grpc++ protobuf::libprotobuf)
