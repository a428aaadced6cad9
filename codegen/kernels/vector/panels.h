#pragma once

#include <string>
#include <vector>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/tile.h"

namespace ingot::simd {

// A convolution's weights in the order in which tiles read them: [group][panel][step][lane], where
// a panel is as wide as a tile. Only a group's last panel may be narrower.
struct Panels {
  // The weights' offset for each element that a tile passes in a row, or kNoWeight for the excess
  // of a step.
  static constexpr int64_t kNoWeight = INT64_MIN;
  std::vector<int64_t> taps;
  Arithmetic arithmetic = Arithmetic::kFloat;
  DType stored = DType::kF32;
  // Whether bytes keep their zero point, less 128 if they were unsigned, for the tile to take away.
  bool keeps_zero = false;
  int64_t fold = 1;
  int64_t vectors = 1;        // Of a panel.
  int64_t group_vectors = 1;  // Of a group's panels together.

  int64_t steps() const { return taps.size() / (fold * ElementsPerStep(arithmetic)); }
  // Of one vector of channels, for one step.
  int64_t vector_elements(const Simd& simd) const {
    return simd.lanes() * ElementsPerStep(arithmetic);
  }
  int64_t vector_bytes(const Simd& simd) const { return vector_elements(simd) * SizeOf(stored); }
  int64_t bytes(const Convolution& conv, const Simd& simd) const {
    return conv.groups * group_vectors * steps() * vector_bytes(simd);
  }
  // Where one of all groups' vectors of channels starts, and how far apart its steps are.
  struct Column {
    int64_t start, stride;
  };
  Column ColumnOf(const Simd& simd, int64_t vector) const;

  // Packs stored weights, with zeros after them up to `least_bytes`,
  std::string Make(const Convolution& conv, const Simd& simd, int64_t least_bytes = 0) const;
  // or gives their argument.
  std::string Pack(const Convolution& conv, const Simd& simd, Arguments& arguments) const;
};

// Where element `k` of a step lies for `channel`, among that step's weights of a panel.
int64_t PlaceInStep(const Simd& simd, Arithmetic arithmetic, int64_t fold, int64_t channel,
                    int64_t k);

// Packs a depthwise convolution's weights as [vector of channels][tap][lane], and gives their
// argument. An integer is less its zero point, and the first half of a word.
std::string PackDepthwise(const Convolution& conv, const Simd& simd, Arguments& arguments);

// The sum of each channel's weights, less their zero point.
std::vector<int64_t> WeightSums(const Convolution& conv);

// The largest size that any channel's sum of products can have, with inputs less their zero point.
int64_t LargestSum(const Convolution& conv);

// Whether the weights of a QConv are stored, and less their zero point are all int8 values.
bool WeightsFitBytes(const Convolution& conv);

// The largest size among stored float weights, or infinity if one is a NaN.
float LargestWeight(const Convolution& conv);

// Writes C that packs a panel of floats at run time, from `weights` to `panel_data`: `count`
// positions of `across`, from the variable `channel`, for each position of `along`.
void EmitPanelCopy(CWriter& c, const Simd& simd, const Axis& across, const Axis& along,
                   int64_t count, std::string_view present_depth = "");

// The same for 8-bit weights, as int16 less the variable `weight_zero`. Each `run` of `along`
// starts a new word.
void EmitIntegerPanelCopy(CWriter& c, const Simd& simd, const Axis& across, const Axis& along,
                          int64_t run, int64_t count);

}  // namespace ingot::simd
