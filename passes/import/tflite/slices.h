#pragma once

#include <optional>

#include "passes/ir/builder.h"

namespace ingot::tflite {

// The constant n, if the integer `to` is computed as `from` + n.
std::optional<int64_t> OffsetBetween(Value from, Value to);

}  // namespace ingot::tflite
