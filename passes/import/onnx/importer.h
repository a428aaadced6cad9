#pragma once

#include <string>

#include "passes/import/context.h"

namespace ingot {

// Reports problems to `context`, or throws them. The result means nothing if `context` has failed.
Model ImportOnnx(const Bytes& file, ImportContext& context);

// The manual's tables of supported and refused operators, in Markdown.
std::string OnnxOperatorTable();

}  // namespace ingot
