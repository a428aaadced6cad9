#pragma once

#include <string>

#include "codegen/package/compiled.h"
#include "codegen/package/weights.h"
#include "support/file_sink.h"

namespace ingot {

struct Package {
  WeightLayout weights;
  std::string report;
};

// Writes the C library: NAME.h, NAME.c, NAME_kernels.c, the weights and NAME.json.
Package WritePackage(const CompiledProgram& compiled, FileSink& sink);

}  // namespace ingot
