ingot_library(ingot_cli DEPS ingot_flags ingot_html ingot_runner ingot_worker ingot_wire)

add_executable(ingot main.cc)
# The archives come after all that needs them, and before the shared libraries that they replace.
target_link_libraries(ingot PRIVATE ingot_cli ingot_wire ingot_proto ingot_support ${INGOT_STATIC_GRPC})
target_link_options(ingot PRIVATE -Wl,--as-needed -Wl,--gc-sections)
