#pragma once

#include <set>
#include <string>
#include <vector>

#include "support/files.h"

namespace ingot::cli {

// A rule that Make, Ninja and CMake all read. A few characters have no spelling that they share: a
// prerequisite with one is spelled for Make, and the others then run the command every time.
//
// `anchor` is any plainly named file that seldom changes. `for_make` says who runs the command.
std::string FormatDepfile(const std::vector<Path>& targets, const std::set<Path>& prerequisites,
                          const Path& anchor, bool for_make);

// Whether FormatDepfile wrote the file.
bool IsOwnDepfile(const Path& path);

}  // namespace ingot::cli
