#pragma once

#include <string>

#include "codegen/package/compiled.h"

namespace ingot {

// A digest of all that decides the blocks of `layer`, which computes `group`. It reads the model's
// weights, but folds and packs nothing. Empty if the layer's kernel has no key.
std::string PackingKeyOf(const Layer& layer, const Graph& group);

}  // namespace ingot
