ingot_library(ingot_service DEPS ingot_build ingot_farm ingot_flags)
target_link_libraries(ingot_service PRIVATE gRPC::grpc++_reflection)
target_compile_definitions(ingot_service PRIVATE INGOT_VERSION="${PROJECT_VERSION}")

add_executable(ingotd main.cc)
target_link_libraries(ingotd PRIVATE ingot_service)
