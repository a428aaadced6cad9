# What the commands that compile mean and print. It touches no file and no terminal, so the daemon
# can run it for clients that are written in other languages.
ingot_library(ingot_commands DEPS ingot_flags ingot_html ingot_samples ingot_wire)
