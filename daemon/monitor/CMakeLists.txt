pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)

ingot_library(ingot_monitor DEPS ingot_proto ingot_support protobuf::libprotobuf)
target_link_libraries(ingot_monitor PRIVATE PkgConfig::PROMETHEUS)
