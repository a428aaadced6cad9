#pragma once

#include <vector>

#include "passes/import/context.h"

namespace ingot {

// Reads a TFLite or ONNX model, told apart by its bytes. Its constants are views of `file`.
// Throws an Error with every problem found; otherwise appends warnings and notes to `notes`.
Model Import(const Bytes& file, const ImportOptions& options, std::vector<Diagnostic>& notes,
             const ImportHooks& hooks = {});

}  // namespace ingot
