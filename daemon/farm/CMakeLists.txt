ingot_library(ingot_farm DEPS ingot_requests)
