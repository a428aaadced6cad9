#pragma once

#include <string>
#include <vector>

#include "passes/ir/build.h"

namespace ingot::onnx_import {

// NumPy's einsum, as batched matrix products from left to right.
Value Einsum(std::string equation, const std::vector<Value>& operands);

}  // namespace ingot::onnx_import
