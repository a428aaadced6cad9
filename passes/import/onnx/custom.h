#pragma once

#include "passes/import/context.h"
#include "passes/import/onnx/call.h"

// Operators that the user's own C functions compute.
namespace ingot::onnx_import {

// The user's function for `node`, which they name as "DOMAIN.OP" or "OP"; or null.
const CustomOperator* FindCustomOperator(const ImportOptions& options, const NodeDef& node);

Results CallCustomOperator(const CustomOperator& custom, const Call& call);

}  // namespace ingot::onnx_import
