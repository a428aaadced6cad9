#pragma once

#include "passes/import/tflite/operator.h"

namespace ingot::tflite {

// Runs a row's definition. A definition sees the bounds of a tensor whose sizes vary, and could
// build them into its result. So such a tensor reaches only the definitions that are listed as
// right for it, or another in their place. Any other operator is refused.
Value ImportAtAnySize(const Row& row, Operator& op);

}  // namespace ingot::tflite
