#pragma once

#include <cstdint>
#include <optional>

#include "passes/ir/ops.h"

namespace ingot::mcu {

// A requantisation as ((sum + offset) * multiplier / 2^32 + addend) >> shift, rounding down, and
// then the clamp. The offset joins the bias and all channels have one shift, so on a Cortex-M4 that
// is SMMLA and SSAT.
struct LinearRescale {
  static constexpr int64_t kMostOffset = 1 << 20, kMostShift = 12;

  int32_t offset = 0, multiplier = 0, addend = 0;
};

// One that gives the reference's output for every sum within `reach`, if there is any. The clamp of
// `output` must be at most 8 bits wide and not below its zero point, and `rescale` must shift right
// by more than `shift`.
std::optional<LinearRescale> FindLinearRescale(Rescale rescale, const Requantize& output,
                                               int64_t reach, int64_t shift);

}  // namespace ingot::mcu
