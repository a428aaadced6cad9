#pragma once

#include <string>
#include <vector>

#include "codegen/package/compiled.h"
#include "codegen/package/link_parts.h"
#include "codegen/package/weights.h"
#include "support/file_sink.h"

namespace ingot {

struct Package {
  PlacedPrograms programs;
  std::string report;
  LinkParts link_parts;  // If asked for.
};

// Writes the C library: NAME.h, NAME.c, NAME_kernels.c, the weights and NAME.json. `programs` is
// one without a label, or the same model at several shapes, which then share kernels and weights.
Package WritePackage(const std::vector<const CompiledProgram*>& programs, FileSink& sink,
                     bool with_link_parts = false);

}  // namespace ingot
