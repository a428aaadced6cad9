#pragma once

#include "passes/import/onnx/operator_table.h"

namespace ingot::onnx_import {

// Runs a row's definition. A definition sees the bounds of a tensor whose sizes vary, and could
// build them into its result. So such a tensor reaches only the definitions that are listed as
// right for it, or one of operators/sized.cc in their place. Any other operator is refused.
Results DefineAtAnySize(const Operator& row, const Call& call);

// The definition of an operator that takes or gives sizes, for when they are decided at run time.
// `row` is its usual one. Null for the other operators.
using SizedDefinition = Results (*)(const Operator& row, const Call& call);
SizedDefinition FindSizedDefinition(std::string_view name);

}  // namespace ingot::onnx_import
