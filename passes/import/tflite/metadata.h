#pragma once

#include <string_view>

#include "passes/ir/graph.h"

namespace ingot::tflite {

// Gives the first subgraph's ports what the TFLite Support metadata says of them: the rate of
// sound, and the labels in the zip archive that ends `file`. Throws `invalid-model` if that is
// damaged.
void ApplyMetadata(std::string_view metadata, std::string_view file,
                   const std::vector<Port*>& inputs, const std::vector<Port*>& outputs);

}  // namespace ingot::tflite
