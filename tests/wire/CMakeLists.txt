ingot_test(wire_test DEPS ingot_wire gRPC::grpc++ protobuf::libprotobuf)
