find_package(CLI11 CONFIG REQUIRED)
# Its headers alone are used, so that the client needs no shared library for it.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

ingot_library(ingot_flags DEPS ingot_support)
target_link_libraries(ingot_flags PRIVATE CLI11::CLI11)
target_include_directories(ingot_flags SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_compile_definitions(ingot_flags PRIVATE INGOT_VERSION="${PROJECT_VERSION}" TOML_ENABLE_FORMATTERS=0)
