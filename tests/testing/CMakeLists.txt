ingot_library(ingot_testing FLAVOUR test DEPS ingot_driver ingot_runner GTest::gmock)
