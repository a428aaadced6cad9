ingot_test(sensor_test DEPS ingot_testing)
