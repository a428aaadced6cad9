pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

ingot_library(ingot_support FLAVOUR hot DEPS OpenSSL::Crypto nlohmann_json::nlohmann_json)
target_link_libraries(ingot_support PRIVATE PkgConfig::XXHASH absl::synchronization)

add_subdirectory(archives)
add_subdirectory(flags)
add_subdirectory(samples)
add_subdirectory(platforms)
