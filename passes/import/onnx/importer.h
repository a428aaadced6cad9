#pragma once

#include "passes/import/context.h"

namespace ingot {

// Reports problems to `context`, or throws them. The result means nothing if `context` has failed.
Model ImportOnnx(const Bytes& file, ImportContext& context);

}  // namespace ingot
