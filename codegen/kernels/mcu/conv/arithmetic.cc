#include "codegen/kernels/mcu/conv/arithmetic.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/conv/instruction_set.h"
#include "passes/ir/fixed_point.h"
#include "passes/ir/ranges.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kPairedReach = int64_t{1} << 23;
constexpr int64_t kWinogradReach = int64_t{1} << 29;
// The first of each suits most layers. A fixed order keeps retrained models on the same kernels.
constexpr int64_t kBinaryPoints[] = {13, 16, 10, 11, 12, 14, 15};
constexpr int64_t kLinearShifts[] = {4, 6, 2, 8};

int32_t WideMultiplier(Rescale rescale) {
  return rescale.multiplier < 0x7fff0000 ? (rescale.multiplier + 0x8000) >> 16 : 0x7fff;
}
int32_t WideShift(Rescale rescale) { return std::max(15 - rescale.shift, 1); }

Clamp ClampOf(const Requantize& output, DType type) {
  if (output.max != HighestOf(type)) return Clamp::kOther;
  if (output.min == LowestOf(type)) return Clamp::kType;
  return output.min == 0 ? Clamp::kNonNegative : Clamp::kOther;
}

}  // namespace

Settings Arithmetic::ToFacts() const {
  Settings facts = {{"rounding", static_cast<int64_t>(rounding)},
                    {"point", point},
                    {"clamp", static_cast<int64_t>(clamp)},
                    {"paired", paired},
                    {"offset_weights", offset_weights},
                    {"shared_rescale", shared_rescale},
                    {"long_sums", long_sums}};
  if (extreme) facts["extreme"] = 1;
  if (linear_shift > 0) facts["proved_linear_shift"] = linear_shift;
  return facts;
}

Arithmetic Arithmetic::FromFacts(const Settings& facts) {
  return {
      .rounding = static_cast<Rounding>(facts.at("rounding")),
      .point = facts.at("point"),
      .clamp = static_cast<Clamp>(facts.at("clamp")),
      .paired = facts.at("paired") != 0,
      .offset_weights = facts.at("offset_weights") != 0,
      .shared_rescale = facts.at("shared_rescale") != 0,
      .long_sums = facts.at("long_sums") != 0,
      .extreme = facts.contains("extreme"),
      .linear_shift = facts.contains("proved_linear_shift") ? facts.at("proved_linear_shift") : 0};
}

Filters::Filters(const Graph& group, const Layer& layer)
    : layer_(layer),
      values_(group.nodes[0].as<op::QConv>()->values),
      weights_(group.values[group.nodes[0].operands[1]].constant->Load()),
      channels_(layer.out_channels) {
  for (int64_t channel = 0; channel < layer.out_channels; ++channel) Bound(channel);
  if (!layer.raw && SizeOf(layer.output) <= 2 && values_.output.rescales.size() > 1) {
    RewriteConstantChannels();
  }
  for (const Channel& c : channels_) reach_ = std::max(reach_, c.reach);
}

int32_t Filters::Stored(int64_t index) const {
  const uint8_t byte = weights_.as<uint8_t>()[index];
  return (layer_.weights == DType::kI8 ? static_cast<int8_t>(byte) : byte) - values_.weight_zero;
}

void Filters::Bound(int64_t channel) {
  const int64_t depth = layer_.depth();
  std::vector<int16_t> filter(depth);
  for (int64_t i = 0; i < depth; ++i) {
    const int32_t weight = filter[i] = static_cast<int16_t>(Stored(channel * depth + i));
    lowest_weight_ = std::min(lowest_weight_, weight);
    highest_weight_ = std::max(highest_weight_, weight);
  }
  const ValueRange input{LowestOf(layer_.input) - values_.input_zero,
                         HighestOf(layer_.input) - values_.input_zero};
  Channel& c = channels_[channel];
  c.bias = values_.bias[channel];
  const ValueRange sum = AccumulatorRange(std::clamp(c.bias, -(int64_t{1} << 40), int64_t{1} << 40),
                                          filter, {&input, 1});
  const auto lowest = static_cast<int64_t>(sum.low), highest = static_cast<int64_t>(sum.high);
  c.reach = std::max(-lowest, highest);
  if (layer_.raw) return;
  const std::vector<Rescale>& rescales = values_.output.rescales;
  c.rescale = rescales[rescales.size() == 1 ? 0 : channel];
  // Requantising is monotonic as long as nothing wraps.
  c.constant = rescales.size() > 1 && SizeOf(layer_.output) <= 2 && c.reach <= INT32_MAX &&
               c.rescale.shift <= 0 && OutputOf(lowest, c.rescale) == OutputOf(highest, c.rescale);
}

int32_t Filters::OutputOf(int64_t accumulator, Rescale rescale) const {
  const int64_t scaled =
      layer_.wide ? ((accumulator * WideMultiplier(rescale) >> (WideShift(rescale) - 1)) + 1) >> 1
                  : Rescaled(static_cast<int32_t>(accumulator), rescale);
  const Requantize& output = values_.output;
  return static_cast<int32_t>(
      std::min<int64_t>(std::max<int64_t>(scaled + output.zero_point, output.min), output.max));
}

void Filters::RewriteConstantChannels() {
  const auto live = std::find_if(channels_.begin(), channels_.end(),
                                 [](const Channel& c) { return !c.constant; });
  const int32_t right = live == channels_.end() ? 8 : std::clamp(-live->rescale.shift, 2, 12);
  for (Channel& c : channels_) {
    if (!c.constant) continue;
    c.bias = int64_t{OutputOf(c.bias, c.rescale) - values_.output.zero_point} * (2 << right);
    c.rescale = {1 << 30, -right};
    c.reach = std::abs(c.bias);
  }
}

bool Filters::IsComputable() const {
  const auto holds = [](DType type, int64_t value) {
    return value >= LowestOf(type) && value <= HighestOf(type);
  };
  return holds(layer_.input, values_.input_zero) && holds(layer_.weights, values_.weight_zero) &&
         (layer_.raw || IsWithin(values_.output, layer_.output));
}

bool Filters::CanAlignAt(int64_t point, bool paired) const {
  const int64_t zero_point = values_.output.zero_point;
  if (zero_point < -255 || zero_point > 255) return false;
  return std::all_of(channels_.begin(), channels_.end(), [&](const Channel& c) {
    // The second channel of a pair arrives shifted left by eight, and is only shifted back.
    const int64_t left = point + c.rescale.shift;
    return left >= 2 && (!paired || left <= 8) && c.reach < int64_t{1} << (31 - left);
  });
}

Rounding Filters::PlainRounding() const {
  if (layer_.raw) return Rounding::kSigned;
  bool shifts_right = true;
  for (const Channel& c : channels_) {
    if (c.rescale.multiplier < 1 << 30 || SizeOf(layer_.output) > 2) return Rounding::kGeneral;
    shifts_right = shifts_right && c.rescale.shift <= (layer_.wide ? -2 : -1);
  }
  if (!shifts_right) return layer_.wide ? Rounding::kGeneral : Rounding::kAnyShift;
  const bool positive = !layer_.wide && values_.output.min >= values_.output.zero_point;
  return positive ? Rounding::kPositive : Rounding::kSigned;
}

std::optional<LinearRescale> Filters::LinearRescaleOf(int64_t channel, int64_t shift) const {
  const Channel& c = channels_[channel];
  return FindLinearRescale(c.rescale, values_.output,
                           values_.output.rescales.size() == 1 ? reach_ : c.reach, shift);
}

int64_t Filters::LinearShift() const {
  // Offsets must not take a sum beyond what a pair, or Winograd's form, has room for.
  const int64_t room = reach_ < kPairedReach ? kPairedReach : kWinogradReach;
  if (SizeOf(layer_.output) > 1) return 0;
  int64_t most = LinearRescale::kMostShift;
  for (const Channel& c : channels_) most = std::min<int64_t>(most, -c.rescale.shift - 1);
  const auto suits = [&](int64_t shift) {
    for (int64_t channel = 0; channel < std::ssize(values_.output.rescales); ++channel) {
      const std::optional<LinearRescale> form = LinearRescaleOf(channel, shift);
      if (!form || reach_ + form->offset >= room) return false;
    }
    return true;
  };
  for (const int64_t shift : kLinearShifts) {
    if (shift <= most && suits(shift)) return shift;
  }
  // The largest keeps the most bits of each multiplier.
  return most > 0 && suits(most) ? most : 0;
}

Arithmetic Filters::ChooseArithmetic(const Target& target, bool for_any_training) const {
  Arithmetic result = {.rounding = PlainRounding(),
                       .clamp = layer_.raw ? Clamp::kType : ClampOf(values_.output, layer_.output),
                       .offset_weights = lowest_weight_ < INT8_MIN || highest_weight_ > INT8_MAX,
                       .shared_rescale = !layer_.raw && values_.output.rescales.size() == 1};
  // An int32 accumulator wraps in the reference as it does here.
  result.long_sums = layer_.wide && reach_ > INT32_MAX;
  if (for_any_training) {
    if (!layer_.raw)
      result.rounding =
          std::min(result.rounding, layer_.wide ? Rounding::kSigned : Rounding::kAnyShift);
    result.offset_weights = result.offset_weights || layer_.weights == DType::kU8;
  }
  const InstructionSet& set = InstructionSetFor(layer_, result, target);
  // Shifts that go either way are taken apart as vectors.
  if (set.has_vectors && result.rounding == Rounding::kAnyShift) result.shared_rescale = false;
  result.extreme = set.for_several_pixels
                       ? !result.offset_weights && lowest_weight_ == INT8_MIN
                       : set.has_winograd && SuitsWinograd(layer_) && reach_ >= kWinogradReach;
  if (set.has_vectors && IsChannelwise(layer_))
    result.extreme = lowest_weight_ == INT8_MIN || reach_ >= kWinogradReach;
  if (set.has_high_multiply && result.rounding == Rounding::kPositive &&
      (target.thumb2 || target.isa == Isa::kRiscv))
    result.linear_shift = LinearShift();
  if (!set.multiplies_pairs || for_any_training) return result;
  result.paired = !IsChannelwise(layer_) && !result.offset_weights && lowest_weight_ > INT8_MIN &&
                  reach_ < kPairedReach;
  // With one pixel, unpacking a channel's addend costs what the alignment saves.
  if (result.rounding != Rounding::kPositive || layer_.x.out == 1) return result;
  for (const int64_t point : kBinaryPoints) {
    if (!CanAlignAt(point, result.paired)) continue;
    result.rounding = Rounding::kAligned;
    result.point = point;
    break;
  }
  return result;
}

std::array<int32_t, 2> EncodeRescale(Rescale rescale, int32_t zero_point, const Layer& layer,
                                     const Arithmetic& arithmetic, const InstructionSet& set) {
  if (set.has_vectors && layer.wide)
    return {WideMultiplier(rescale) << 16, 16 - WideShift(rescale)};
  if (set.has_vectors) return {rescale.multiplier, rescale.shift};
  if (layer.wide)
    return {WideMultiplier(rescale) << 16, zero_point << 16 | ((WideShift(rescale) - 16) & 255)};
  if (arithmetic.rounding == Rounding::kAligned) {
    const auto point = static_cast<int32_t>(arithmetic.point);
    const int32_t left = point + rescale.shift;
    const int32_t addend = (zero_point << (point - 1)) + (1 << (point - 2)) + (1 << (left - 2));
    return {rescale.multiplier, addend << 8 | left};
  }
  return {rescale.multiplier << 1,
          zero_point << 16 | std::max(rescale.shift, 0) << 8 | std::max(-rescale.shift, 0)};
}

}  // namespace ingot::mcu
