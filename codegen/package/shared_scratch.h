#pragma once

#include <string>

#include "codegen/package/compiled.h"

namespace ingot {

// With --shared-scratch, the arena's plan is cut in two. What lies wholly among the states stays in
// the arena, and all else keeps its relative place in the scratch area, which may be anywhere.
struct ScratchSplit {
  explicit ScratchSplit(const CompiledProgram& compiled);

  int64_t own_bytes = 0;      // What the arena then needs.
  int64_t scratch_start = 0;  // The offset in the plan at which the scratch area starts.
  int64_t scratch_bytes = 0;
};

// Gives C for places in the plan, wherever `arena` is in scope.
class ArenaPlaces {
 public:
  explicit ArenaPlaces(const CompiledProgram& compiled);

  // For the byte at `within` of a block of `bytes` at `offset`.
  std::string Of(int64_t offset, int64_t bytes, int64_t within = 0) const;
  std::string Of(const Ref& ref) const;

 private:
  const CompiledProgram& compiled_;
  int64_t scratch_start_;
};

}  // namespace ingot
