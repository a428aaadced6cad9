ingot_library(ingot_load DEPS ingot_wire)
