#pragma once

#include <vector>

#include "client/commands/compile_flags.h"

namespace ingot::cli {

// The jobs of an ingot.toml, one per [[model]]. Outputs go to a folder per target in `output_dir`,
// or where the file says if that is empty. Throws an Error that names the line of a mistake.
// `blank` has no flag set, and says whose files these are.
std::vector<CompileJob> ReadManifest(const Path& path, const Path& output_dir,
                                     const CompileFlags& blank);

}  // namespace ingot::cli
