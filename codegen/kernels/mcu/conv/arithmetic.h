#pragma once

#include <array>
#include <vector>

#include "codegen/kernels/mcu/conv/layer.h"
#include "codegen/kernels/mcu/conv/linear_rescale.h"
#include "codegen/loops/emitter.h"

// The cheapest arithmetic that gives the reference's bits for every possible input. The choice
// rests on the range of each channel's accumulator, which the weights bound.
namespace ingot::mcu {

struct InstructionSet;

// How an accumulator is rescaled, from the most general way to the fastest.
enum class Rounding : uint8_t {
  // Any rescale, in C.
  kGeneral,
  // Multipliers are normalised and outputs narrow, but shifts go either way.
  kAnyShift,
  // Also, every shift is to the right: a rounded high multiply, then a shift that rounds by its
  // carry.
  kSigned,
  // Also, negative results are clamped away, so it does not matter which way their ties go.
  kPositive,
  // Also, accumulators leave room to be shifted left until all channels have their binary point in
  // one place. Both roundings and the zero point then become the addend of one multiply, and the
  // shift rides on the saturation.
  kAligned,
};

enum class Clamp : uint8_t {
  kType,         // To the range of the output's type.
  kNonNegative,  // To the upper half of a signed type.
  kOther,        // To the type, and then once more in a pass over the outputs.
};

struct Arithmetic {
  Rounding rounding = Rounding::kGeneral;
  int64_t point = 0;  // For kAligned: left shift plus right shift, the same for all channels.
  Clamp clamp = Clamp::kType;
  // Accumulators fit 24 bits, so two channels can share a halfword: see dsp_tile.cc.
  bool paired = false;
  // Weights less their zero point do not fit int8.
  bool offset_weights = false;
  // All channels have one rescale, which is stored once.
  bool shared_rescale = false;

  // The accumulators of a 16x8 layer may need more than 32 bits.
  bool long_sums = false;
  // The layer's values rule out a faster algorithm that its shape allows: a sum has no room for the
  // two bits that Winograd's form adds, or a weight is -128 where two products share a halfword.
  bool extreme = false;
  // If not zero, every channel has a LinearRescale with this shift, which takes the place of
  // `rounding`.
  int64_t linear_shift = 0;

  Settings ToFacts() const;
  static Arithmetic FromFacts(const Settings& facts);
};

// A layer's values. A channel that gives one output whatever the input is rewritten to have zero
// weights and an ordinary rescale, so that its extreme values do not slow down the others.
class Filters {
 public:
  struct Channel {
    int64_t bias = 0;
    Rescale rescale;
    int64_t reach = 0;  // The largest magnitude of its accumulator.
    bool constant = false;
  };

  // `group` must outlive this.
  Filters(const Graph& group, const Layer& layer);

  const op::QConv::Values& values() const { return values_; }
  const std::vector<Channel>& channels() const { return channels_; }
  // The weight less its zero point. `index` runs over [kernel y][kernel x][input channel].
  int32_t Weight(int64_t channel, int64_t index) const {
    return channels_[channel].constant ? 0 : Stored(channel * layer_.depth() + index);
  }

  std::optional<LinearRescale> LinearRescaleOf(int64_t channel, int64_t shift) const;

  // Whether zero points and clamps are within their types.
  bool IsComputable() const;
  // With `for_any_training`, it rests on no bound that other weights or scales are likely to break.
  Arithmetic ChooseArithmetic(const Target& target, bool for_any_training = false) const;

 private:
  int32_t Stored(int64_t index) const;
  void Bound(int64_t channel);
  int32_t OutputOf(int64_t accumulator, Rescale rescale) const;
  void RewriteConstantChannels();
  bool CanAlignAt(int64_t point, bool paired) const;
  Rounding PlainRounding() const;
  int64_t LinearShift() const;

  Layer layer_;
  const op::QConv::Values& values_;
  Tensor weights_;
  std::vector<Channel> channels_;
  int64_t reach_ = 0;  // The largest of any channel.
  int32_t lowest_weight_ = 0, highest_weight_ = 0;
};

// The multiplier word and the shift word that tiles read for one channel. runtime/mcu_rescale.c
// describes them.
std::array<int32_t, 2> EncodeRescale(Rescale rescale, int32_t zero_point, const Layer& layer,
                                     const Arithmetic& arithmetic, const InstructionSet& set);

}  // namespace ingot::mcu
