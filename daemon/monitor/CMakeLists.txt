ingot_library(ingot_monitor DEPS ingot_proto ingot_support protobuf::libprotobuf)
