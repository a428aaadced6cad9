ingot_library(ingot_worker DEPS ingot_runner ingot_wire)
