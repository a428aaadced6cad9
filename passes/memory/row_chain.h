#pragma once

#include <optional>
#include <vector>

#include "passes/memory/kernel_needs.h"

namespace ingot {

// Consecutive kernels that run together, one row at a time, so that the tensors between them need
// only a few rows each. No row is computed twice.
//
// Time passes in ticks. In each tick, every stage in order computes its next row if that is due:
// row r is due at tick `period * r + delay`. All but the last stage write to a line buffer. When
// that is full, the rows that are still needed slide to its start.
struct RowChain {
  // Where a stage finds one of its inputs: in an earlier stage's line buffer, or else in one of the
  // chain's own inputs.
  struct Source {
    int32_t stage = -1;
    int32_t input = -1;
    InputUse use;
  };
  struct Stage {
    int32_t group = 0;
    std::vector<Source> sources;
    int64_t rows = 0;
    int64_t row_bytes = 0;
    int64_t scratch_bytes = 0;
    int alignment = 1;

    // Set by Schedule.
    int64_t period = 1;
    int64_t delay = 0;
    int64_t capacity = 0;  // Rows in its line buffer.
    int64_t offset = 0;    // Of that buffer in the chain's scratch, whose start the kernels share.
  };

  std::vector<Stage> stages;
  std::vector<int64_t> input_bytes;

  // Set by Schedule.
  int64_t ticks = 0;
  int64_t slid_bytes = 0;  // Moved in one run, by all slides.
  KernelNeeds needs;       // Of the chain as a whole, as if it were one kernel.

  // Works out when each row runs and how large each buffer is. False if the stages cannot keep pace
  // with each other.
  bool Schedule();
};

}  // namespace ingot
