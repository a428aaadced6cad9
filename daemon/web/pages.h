#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

struct Daemon;

// The page at "/" or "/builds/NUMBER", with nothing in it of any other team. Nothing for another
// path, or for a build that has been forgotten.
std::optional<std::string> PageAt(std::string_view path, Daemon& daemon, const std::string& team);

}  // namespace ingot
