ingot_library(ingot_access DEPS ingot_flags ingot_wire)
target_link_libraries(ingot_access PRIVATE gRPC::grpc++ OpenSSL::SSL)
