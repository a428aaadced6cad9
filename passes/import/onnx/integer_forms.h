#pragma once

#include "passes/import/onnx/operator_table.h"

// How quantised graphs become integer kernels.
//
// A QDQ graph is a float graph with quantise-dequantise pairs on its edges, and is first imported
// as just that. But the result of a DequantizeLinear remembers its integers (Item::dequantized),
// and an operator on such inputs records how to compute its result straight into any int8 format
// (Item::to_int8). A QuantizeLinear takes that shortcut, and the float nodes die unused. So no
// pattern can be half matched: whatever has no integer form is still right in floats.
namespace ingot::onnx_import {

// Adds the shortcuts to `results`, which `row` gave for `call`.
void AddIntegerForms(const Operator& row, const Call& call, Results& results);

}  // namespace ingot::onnx_import
