#pragma once

#include <optional>

#include "passes/ir/ops.h"

namespace ingot::mcu {

// An 8-bit QAdd as clamp((a * a_factor + b * b_factor + addend) >> kShift), on stored values.
struct LinearAdd {
  static constexpr int kShift = 21;
  int32_t a_factor = 0, b_factor = 0, addend = 0;
};

// The reference rounds five times, but so finely that some such form usually gives the same output
// for all 65,536 pairs of inputs. This looks for one, and checks every pair.
std::optional<LinearAdd> FindLinearAdd(const op::QAdd& add, DType type);

}  // namespace ingot::mcu
