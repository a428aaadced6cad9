ingot_grpc_library(ingot_remote_api ROOT ${PROJECT_SOURCE_DIR}
  PROTOS cache/remote/bytestream.proto cache/remote/remote_execution.proto)

ingot_library(ingot_remote_cache DEPS ingot_cache ingot_wire)
target_link_libraries(ingot_remote_cache PRIVATE ingot_remote_api gRPC::grpc++ protobuf::libprotobuf)
