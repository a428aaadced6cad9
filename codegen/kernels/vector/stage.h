#pragma once

#include <string>

#include "codegen/kernels/vector/convolution.h"

namespace ingot::simd {

// A copy in scratch of the part of the input that a block of outputs reads: with its padding, in
// the type that the tile multiplies, and at strides known at compile time. It makes every tile of
// a convolution alike, whatever its border and whatever views come before it.
class Stage {
 public:
  // For blocks of at most `lines` x `pixels` outputs. A `type` of uint16 holds float16.
  Stage(const Convolution& conv, const Simd& simd, DType type, int64_t lines, int64_t pixels);

  // Whether it keeps channels as planes, which it does if the input has them so.
  static bool IsPlanar(const Convolution& conv);

  int64_t bytes() const;
  // In elements.
  int64_t y_stride() const { return columns_ * x_stride(); }
  int64_t x_stride() const { return planar_ ? 1 : conv_.input_channels(); }
  int64_t channel_stride() const { return planar_ ? rows_ * columns_ : 1; }

  // Fills `staged` from the image at `source`, for the output lines [y0, y1) from pixel x0. All
  // five are C variables; so is `input_zero` for integers. If the block may be cut short, `pixels`
  // is a C expression for how many of a line it has.
  void Emit(CWriter& c, std::string_view pixels) const;

 private:
  void Fill(CWriter& c, std::string_view to, std::string_view pixels) const;
  void CopyRun(CWriter& c, std::string_view to, std::string_view from,
               std::string_view count) const;
  void CopyPixels(CWriter& c) const;

  Convolution conv_;
  DType type_;
  bool has_vectors_, planar_;
  int64_t rows_, columns_;
};

// What staging as bytes adds to each element of `type`. Staging as int16 takes the zero point away.
int32_t StagingOffset(DType type, DType staged);

}  // namespace ingot::simd
