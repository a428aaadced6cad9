#pragma once

#include <vector>

#include "passes/ir/builder.h"

namespace ingot {

// Builds the primitives that define the composite `op`.
Value Decompose(const Op& op, const std::vector<Value>& operands);

}  // namespace ingot
