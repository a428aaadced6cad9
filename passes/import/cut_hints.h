#pragma once

#include <string>
#include <vector>

#include "support/diagnostic.h"

namespace ingot {

// Puts a flag for each of `tensors` in place of "--cut-at TENSOR" in the hints. The tensors are the
// last that can be computed on the way to each output, so the hint loses none of the model's work.
void NameCutsInHints(std::vector<Diagnostic>& problems, const std::vector<std::string>& tensors);

}  // namespace ingot
