#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static inline uint32_t k_cycle_get_32(void) { return (uint32_t)clock(); }
static inline int sys_clock_hw_cycles_per_sec(void) { return CLOCKS_PER_SEC; }
static inline void k_msleep(int32_t milliseconds) { exit(milliseconds < 0); }
