#pragma once

#include "passes/import/onnx/call.h"

namespace ingot::onnx_import {

// Call it after an operator's definition. Throws `unsupported-operator` if the node has an
// attribute or an input that the definition did not ask about, unless that is known to leave the
// result as it is. So what a later opset adds is refused until it is honoured.
void RefuseUnread(const Call& call);

}  // namespace ingot::onnx_import
