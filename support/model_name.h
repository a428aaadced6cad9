#pragma once

// A model's name starts its files' names and its C symbols.

#include <string>
#include <string_view>

#include "support/files.h"

namespace ingot {

// The file's stem, made a C identifier that hides no system header.
std::string DefaultModelName(const Path& model);

// Whether NAME.h, in a folder that is given to the compiler with -I, would be found in place of a
// header of the C library, on a file system that ignores case too.
bool HidesSystemHeader(std::string_view name);

}  // namespace ingot
