#pragma once

#include <vector>

#include "passes/ir/builder.h"

namespace ingot {

// A simpler value that equals `op` on `operands`, or an absent one. `type` is the result's, and is
// not empty. Looks only at structure, never at the values of data.
Value Canonicalize(const Op& op, const std::vector<Value>& operands, const TensorType& type);

}  // namespace ingot
