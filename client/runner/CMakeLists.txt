ingot_library(ingot_runner DEPS ingot_support)
ingot_embed(ingot_runner HarnessFiles harness)
