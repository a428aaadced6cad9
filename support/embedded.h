#pragma once

#include <span>
#include <string_view>

namespace ingot {

// A file that the build compiled into the program, by `ingot_embed` in CMake.
struct EmbeddedFile {
  std::string_view path;  // Relative to the embedded folder.
  std::string_view text;
};

}  // namespace ingot
