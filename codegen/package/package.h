#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen/package/compiled.h"
#include "codegen/package/link_parts.h"
#include "codegen/package/weights.h"
#include "support/file_sink.h"

namespace ingot {

struct Package {
  PlacedPrograms programs;
  LinkParts link_parts;                           // If asked for.
  std::shared_ptr<const CompiledProgram> facade;  // See cpu_choice.h.
};

// Writes the C library: NAME.h, NAME.c, NAME_kernels.c and the weights. `programs` is one
// without a label, or the same model at several shapes, which then share kernels and weights.
Package WritePackage(const std::vector<const CompiledProgram*>& programs, FileSink& sink,
                     bool with_link_parts = false);

// A kernel of the library `name`, to be built alone. Adds the routines that it calls to `routines`.
LinkParts::Piece PieceOf(const Kernel& kernel, const std::string& name,
                         std::set<std::string>& routines);

}  // namespace ingot
