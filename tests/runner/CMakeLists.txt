ingot_test(runner_test DEPS ingot_runner)
target_compile_definitions(runner_test PRIVATE INGOT_RUNNER_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
