#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot {

// A chip or a board: another name for a core, with the sizes of its memories.
struct Board {
  std::string_view name, target, description;
  int64_t ram_kib = 0, flash_kib = 0;  // Zero if unknown.
};

std::span<const Board> KnownBoards();

}  // namespace ingot
