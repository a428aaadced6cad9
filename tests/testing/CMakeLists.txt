ingot_library(ingot_testing DEPS ingot_compiler ingot_runner GTest::gmock)
