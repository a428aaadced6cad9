#pragma once

#include <functional>

#include "driver/options.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

// Fills in the defaults, so that requests which mean the same have the same key. Throws
// `invalid-option` for a field that this daemon does not know.
v1::CompileOptions NormalizeOptions(v1::CompileOptions options);

// The compiler's view of normalised options. `load` gives the bytes of a file that they name.
CompilerOptions CompilerOptionsOf(const v1::CompileOptions& options,
                                  const std::function<Bytes(const v1::File&)>& load);

}  // namespace ingot
