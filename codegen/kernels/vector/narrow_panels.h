#pragma once

#include <functional>
#include <optional>

#include "codegen/kernels/mcu/float_tile.h"
#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/reals.h"

namespace ingot::simd {

// Float weights that keep their file's width in panels, and are widened as tiles load them:
// float16, bfloat16, and bytes with a scale and a zero point per channel. Use it in this order:
// Examine, Of, Pack, then Seek, Load and Finish.
class NarrowPanels {
 public:
  // No facts, unless the layer has such weights.
  static Settings Examine(const Convolution& conv);
  static std::optional<NarrowPanels> Of(const Settings& facts, const Simd& simd);

  DType stored() const { return is_scaled_ ? DType::kI8 : DType::kU16; }
  mcu::FloatWeights kind() const { return kind_; }

  // Adds what `pack` would add as floats, and gives its argument. `channels` has the layer's
  // channel for each lane of a row of sums, or -1.
  using PackFloats = std::function<void(const Convolution&, Arguments&)>;
  std::string Pack(const Convolution& conv, const PackFloats& pack,
                   const std::vector<int64_t>& channels, Arguments& arguments);

  // Once per scope: the tile's first vector starts at this index of `channels`.
  void Seek(CWriter& c, std::string_view first) const;
  // The tile's `vector` of weights, at a pointer to stored().
  std::string Load(std::string_view address, int64_t vector) const;
  // The product, from the sum of that vector.
  std::string Finish(const std::string& sum, int64_t vector) const;

 private:
  NarrowPanels(const Settings& facts, const Simd& simd);
  std::string PerChannel(std::string_view name, int64_t vector) const;

  Simd simd_;
  mcu::FloatWeights kind_;
  Reals reals_;
  bool is_scaled_, has_zeros_;
  std::string scales_, zeros_;
};

}  // namespace ingot::simd
