#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ingot {

// See InputUse::rows.
struct InputRows {
  // Of an input that any row may read anywhere, such as an image in planes. Its kernel can still
  // start a chain.
  static constexpr InputRows Whole() { return {.count = 1, .stride = 0}; }

  int64_t count = 0, stride = 1, before = 0, span = 1;
};

// How a kernel reads one of its inputs.
struct InputUse {
  // Bytes past the input's end that the kernel may read, though it ignores their values.
  int64_t overread = 0;

  // If set, the output may overwrite this input when one call does all rows, provided that the
  // output starts at least `lead` bytes before the input does. Zero means in place. Such pointers
  // must not be `restrict`.
  std::optional<int64_t> lead;
  // Rows overwrite only what they alone read. Even with no `lead`, the output may start right here.
  bool rows_independent = false;

  // If set, input and output are both stacks of equal, contiguous rows, and output row r reads only
  // those input rows in [r * stride - before, r * stride - before + span) that exist. A driver may
  // then keep only those in memory, and pass pointers that are offset to match.
  using Rows = InputRows;
  std::optional<Rows> rows;
};

// What memory planning must know about a lowered kernel. See KernelCode for the members.
struct KernelNeeds {
  int64_t rows = 1;
  int64_t scratch_bytes = 0;
  int alignment = 1;
  std::vector<InputUse> inputs;  // One per input.
};

}  // namespace ingot
