#pragma once

#include <string>

#include "passes/quantize/calibration.h"

namespace ingot::quantize {

// An ONNX file of the float `model`, with QuantizeLinear and DequantizeLinear nodes wherever `plan`
// holds integers. States become further inputs and outputs. Throws `unsupported-operator` for what
// the writer cannot express, and `over-limit` above 2 GiB.
std::string ExportQdq(const Model& model, const Plan& plan, const Calibration& numbers);

}  // namespace ingot::quantize
