#include "codegen/package/shared_scratch.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot {

ScratchSplit::ScratchSplit(const CompiledProgram& compiled)
    : own_bytes(compiled.arena.state_bytes), scratch_start(own_bytes) {
  // Other tensors may borrow the place of a state that is dead, and reach beyond it.
  for (const Buffer& buffer : compiled.program.buffers) {
    if (buffer.space != Space::kArena) continue;
    const int64_t end = buffer.offset + buffer.type.bytes();
    if (end <= compiled.arena.state_bytes) {
      own_bytes = std::max(own_bytes, end + buffer.overread);
    } else if (buffer.offset >= compiled.arena_options.reserved_bytes) {
      scratch_start = std::min(scratch_start, buffer.offset);
    }
  }
  const int alignment = compiled.target.alignment();
  own_bytes = RoundUp(own_bytes, alignment);
  scratch_start -= scratch_start % alignment;
  scratch_bytes = PortLayout(compiled).arena_bytes - scratch_start;
}

ArenaPlaces::ArenaPlaces(const CompiledProgram& compiled)
    : compiled_(compiled),
      scratch_start_(compiled.api.shared_scratch ? ScratchSplit(compiled).scratch_start : 0) {}

std::string ArenaPlaces::Of(int64_t offset, int64_t bytes, int64_t within) const {
  if (!compiled_.api.shared_scratch || offset + bytes <= compiled_.arena.state_bytes)
    return fmt::format("arena + {}", offset + within);
  return fmt::format("SCRATCH + {}", offset + within - scratch_start_);
}

std::string ArenaPlaces::Of(const Ref& ref) const {
  const Buffer& buffer = compiled_.program.buffers[ref.buffer];
  return Of(buffer.offset, buffer.type.bytes(), ref.offset);
}

}  // namespace ingot
