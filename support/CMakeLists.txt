ingot_library(ingot_support DEPS OpenSSL::Crypto nlohmann_json::nlohmann_json)
