ingot_test(compiler_test DEPS ingot_testing)
