ingot_test(vector_test DEPS ingot_testing)
