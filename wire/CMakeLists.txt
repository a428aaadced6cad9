# What both ends of a call do with the API's messages.
ingot_library(ingot_wire DEPS ingot_proto ingot_support)
