ingot_test(mcu_test DEPS ingot_testing)
