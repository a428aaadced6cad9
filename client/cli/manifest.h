#pragma once

#include <vector>

#include "client/cli/compile_client.h"
#include "support/files.h"

namespace ingot::cli {

// The jobs of an ingot.toml, one per [[model]]. Outputs go to a folder per target in `output_dir`,
// or where the file says if that is empty. Throws an Error that names the line of a mistake.
std::vector<CompileJob> ReadManifest(const Path& path, const Path& output_dir);

}  // namespace ingot::cli
