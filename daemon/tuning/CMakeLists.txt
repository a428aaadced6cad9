ingot_library(ingot_tuning_search FOLDERS search DEPS ingot_kernels)
# The cost model is most of what a trial costs the daemon, and its loops vectorise.
target_compile_options(ingot_tuning_search PRIVATE $<$<CONFIG:Release>:-O3>)
set_target_properties(ingot_tuning_search PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

ingot_library(ingot_tuning_jobs FOLDERS jobs DEPS ingot_farm ingot_tuning_records ingot_tuning_search)
