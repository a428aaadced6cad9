#pragma once

#include "passes/import/onnx/call.h"

namespace ingot::onnx_import {

// The window of a MaxPool, AveragePool or LpPool. `ceil_mode` adds to its padding.
Window PoolWindowOf(const Call& call);

}  // namespace ingot::onnx_import
