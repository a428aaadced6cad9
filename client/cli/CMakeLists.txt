ingot_library(ingot_cli DEPS ingot_commands ingot_eval ingot_flags ingot_html ingot_runner ingot_worker ingot_wire)

add_executable(ingot main.cc)
# The archives come after all that needs them, and before the shared libraries that they replace.
target_link_libraries(ingot PRIVATE ingot_cli ingot_commands ingot_eval ingot_worker ingot_samples ingot_wire
  ingot_proto ingot_support -l:libjpeg.a -l:libpng.a -l:libwebp.a -l:libz.a ${INGOT_STATIC_GRPC})
target_link_options(ingot PRIVATE -Wl,--as-needed -Wl,--gc-sections)

# Loading the C++ runtime is a fifth of the client's start. Debian has fmt only as a shared library
# that would bring the runtime back, so the client's libraries compile what they use of it.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "sanitize")
  get_target_property(libraries ingot_cli LINK_LIBRARIES)
  list(FILTER libraries INCLUDE REGEX "^ingot_")
  list(FILTER libraries EXCLUDE REGEX "_options$")
  foreach(library IN LISTS libraries ITEMS ingot_archives ingot_cli ingot_platforms ingot_samples
          ingot_support)
    target_compile_definitions(${library} PRIVATE FMT_HEADER_ONLY)
  endforeach()
  target_link_options(ingot PRIVATE -static-libstdc++ -static-libgcc)
endif()
