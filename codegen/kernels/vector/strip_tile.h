#pragma once

#include "codegen/kernels/vector/strips.h"

namespace ingot::simd {

// The sums of a few rows with a few strips, over the whole depth, in the variables of Tile::Sum.
//
// It reads the variable `strip`, and `zero` if the strips share one. Rows that are floats start at
// `row`. Those that are rounded start at `levels`, and their groups' scales and sums at
// `row_scales` and `row_sums`.
struct StripTile {
  const Strips& strips;
  const Simd& simd;
  int64_t rows = 1, vectors = 1;
  int64_t row_stride = 0;
  bool is_rounded = false;
  int64_t prefetch = 0;  // Bytes per group, from the uintptr_t `ahead`.

  // Whether rows that are rounded to bytes are quicker than floats.
  static bool GainsByRounding(const Strips& strips, const Simd& simd);
  // What the sums of such rows are to be multiplied by, as C.
  static std::string RowSumFactor(const Strips& strips, const Simd& simd);

  void Accumulate(CWriter& c) const;
  // Instead, writes the weights to `decoded`, as strips of floats.
  void Decode(CWriter& c) const;
};

}  // namespace ingot::simd
