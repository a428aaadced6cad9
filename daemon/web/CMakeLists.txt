pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

ingot_library(ingot_web DEPS ingot_service ingot_html)
target_link_libraries(ingot_web PRIVATE PkgConfig::HTTPLIB OpenSSL::SSL)
