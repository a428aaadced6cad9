ingot_test(cache_test DEPS ingot_cache)
