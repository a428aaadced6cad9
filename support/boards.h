#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot {

// What a fetch from flash costs, at the board's full clock.
struct FlashTiming {
  int wait_states = 0;  // For each line that the caches miss.
  int line_bytes = 0;
  int code_cache_bytes = 0, data_cache_bytes = 0;
  bool shared_cache = false;  // One cache serves code and data.
};

// A chip or a board: another name for a core, with its memories and its clock. Zero is unknown.
struct Board {
  std::string_view name, target, description;
  // What a model may take: the region that the usual SDK links into, less the firmware's own share.
  int64_t ram_kib = 0, flash_kib = 0;
  int megahertz = 0;
  FlashTiming flash;
};

std::span<const Board> KnownBoards();

// The row for a name, with or without options ("rp2350+nofp"), or null.
const Board* FindBoard(std::string_view target);

}  // namespace ingot
