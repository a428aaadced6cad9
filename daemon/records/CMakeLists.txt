find_package(RocksDB CONFIG REQUIRED)

ingot_library(ingot_tuning_records
  DEPS ingot_driver ingot_wire gRPC::grpc++ protobuf::libprotobuf)
target_link_libraries(ingot_tuning_records PRIVATE RocksDB::rocksdb-shared)
