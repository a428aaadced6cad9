#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/cores.h"

namespace ingot {

// A C compiler that is installed here.
struct Toolchain {
  std::string name;  // Such as "arm-none-eabi-gcc".
  std::filesystem::path compiler;
  // What it needs to reach the architecture and its C library, when compiling and when linking.
  // The core's own flags are in each model's report.
  std::vector<std::string> flags;
  bool is_clang = false;

  // Names the compiler's build and `flags`, for cache keys. Runs the compiler.
  std::string Identity() const;
  // The path of a companion such as "ar", "objcopy" or "size". Throws if there is none.
  std::filesystem::path Tool(std::string_view tool) const;
};

// The compiler `name` (a program on PATH, or a path) set up for `target`, or the usual one for the
// target if `name` is empty. Throws `tool-failed`, naming the package to install, if it is missing.
Toolchain FindToolchain(std::string_view target, std::string_view name = {});

}  // namespace ingot
