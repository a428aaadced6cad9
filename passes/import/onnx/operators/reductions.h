#pragma once

#include "passes/import/onnx/call.h"

namespace ingot::onnx_import {

// The axes that a call of ReduceSum or one of its kin reduces.
Shape ReducedAxes(const Call& call);

}  // namespace ingot::onnx_import
