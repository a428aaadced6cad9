#pragma once

#include <optional>

#include "codegen/kernels/vector/kernel.h"
#include "codegen/kernels/vector/reals.h"

namespace ingot::simd {

// A matrix of narrow weights, in a layout that no schedule and no number of rows changes. So a
// product and a gather of one table, or products at several shapes, pack the same bytes, and those
// are stored once.
//
// A *strip* is all the weights of one vector of channels: its scales as [block][lane], its zero
// points likewise, and its codes as [word][lane]. Codes are unsigned. Field f of byte b of a word
// is the weight at 4f + b in that word's part of the depth, so one shift and one mask leave the
// four bytes of a dot product. Weights that are floats are [depth][lane], and have no scales.
struct Strips {
  // Where zero points are: one float in a block of its own, or a byte or a float beside each scale.
  enum Zeros : uint8_t { kShared, kBytes, kFloats };

  // The facts of a constant whose depth is `depth_axis`, if it has a form that strips can hold.
  static std::optional<Settings> Examine(const Constant& matrix, int depth_axis);
  Strips(const Settings& facts, const Constant& matrix, int depth_axis, int64_t lanes);

  // Add the strips, and the shared zero point, and give their arguments.
  std::string Pack(const Simd& simd, Arguments& arguments) const;
  std::string PackZero(Arguments& arguments) const;

  // The layout of the same weights as floats, with the padding of the last group.
  Strips Decoded() const;

  bool has_codes() const { return bits > 0; }
  int64_t word_depth() const { return 32 / bits; }
  int64_t groups() const { return CeilDiv(depth, group); }
  int64_t blocks() const { return CeilDiv(depth, block); }
  // In bytes.
  int64_t zeros_at() const { return has_codes() ? RoundUp(blocks() * lanes * reals.size(), 4) : 0; }
  int64_t weights_at() const;
  int64_t group_bytes() const {
    return group * lanes * (has_codes() ? bits : 8 * reals.size()) / 8;
  }
  int64_t strip_bytes() const { return weights_at() + groups() * group_bytes(); }

  Constant matrix;
  int depth_axis;
  int64_t depth, channels, lanes;
  int64_t bits;  // Of a code, or zero.
  Reals reals;   // The scales, or the weights.
  Zeros zeros;
  int64_t block;  // The depth that shares a scale.
  int64_t group;  // The depth of one turn of a product's loop. It divides a block that is not all.
};

// Whether the group's anchor is a product that MatchStripProduct takes, at least without an
// epilogue.
bool MultipliesStrips(const Graph& group);

}  // namespace ingot::simd
