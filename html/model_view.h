#pragma once

#include "html/html.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

// A compiled model's sizes, inputs and outputs, layers, and a picture of its arena over time.
// `result` has its report and its layers.
Html ModelView(const v1::CompileResult& result);

}  // namespace ingot
