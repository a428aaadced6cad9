#pragma once

#include <cstdint>
#include <vector>

#include "passes/ir/build.h"

// Resampling for importers. They say where in the input each output position lies, since every
// format has its own rules for that.
namespace ingot {

// Throws `over-limit` unless a resized axis may have this size. Call it before listing positions.
void CheckResizedSize(int64_t size);

// Position i of axis a copies input position sources[a][i], clamped into the axis. An axis with no
// sources stays. Enlarging by whole factors becomes a broadcast, which needs no table.
Value ResizeNearest(Value x, std::vector<std::vector<int64_t>> sources);

struct ResizeFilter {
  enum class Kind : uint8_t { kLinear, kCubic };
  Kind kind = Kind::kLinear;
  double cubic_a = -0.75;
  // Widens the filter by this factor, which prevents aliasing when shrinking by it.
  double stretch = 1;
  // Whether taps outside the input are left out, rather than repeating its edge.
  bool exclude_outside = false;
};

// Interpolates the floats `x` at the positions `sources` along `axis`.
Value ResizeFiltered(Value x, int axis, const std::vector<double>& sources,
                     const ResizeFilter& filter);

}  // namespace ingot
