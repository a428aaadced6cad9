ingot_test(support_test DEPS ingot_support)
