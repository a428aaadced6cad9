#pragma once

#include "passes/ir/build.h"

// The activations that recurrent layers can name, too.
namespace ingot::onnx_import {

Value LeakyRelu(Value x, Operand slope);
Value ThresholdedRelu(Value x, double threshold);
Value HardSigmoid(Value x, double slope, double offset);
Value Elu(Value x, double alpha);
Value Softsign(Value x);
Value Softplus(Value x);

}  // namespace ingot::onnx_import
