ingot_library(ingot_service DEPS ingot_access ingot_commands ingot_requests ingot_farm ingot_flags ingot_remote_cache ingot_tuning_jobs)
target_link_libraries(ingot_service PRIVATE absl::strings gRPC::grpc++_reflection)
target_compile_definitions(ingot_service PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
