#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/kernel.h"
#include "codegen/kernels/vector/layout.h"

// The register tile at the heart of every convolution and matrix product.
//
// It works on 32-bit words: a float, two int16 or four bytes. At each step it loads a few vectors
// of weights, and multiplies each row's next word into that row's accumulators. Rows are read where
// they lie, at offsets known at compile time, so only weights need packing.
namespace ingot::simd {

class NarrowPanels;

constexpr int64_t kCacheLine = 64;

enum class Arithmetic : uint8_t {
  kFloat,
  // As in VectorUnit. Matrices take two words a step.
  kHalves,
  kBytes,
  kBytePairs,
  kByteMatrices,
  kByteChains,  // Pairs, of which several steps are summed in int16. See byte_pairs.h.
  kCrossed,     // Four floats for three multiplications. See crossed_product.cc.
  kFloat16,     // A register holds two vectors of channels.
};

// How many inputs a step takes of a row, and weights of a channel.
constexpr int64_t ElementsPerStep(Arithmetic arithmetic) {
  constexpr int64_t kElements[] = {1, 2, 4, 4, 8, 4, 4, 1};
  return kElements[static_cast<int>(arithmetic)];
}

constexpr bool SumsFloats(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kFloat || arithmetic >= Arithmetic::kCrossed;
}

struct Tile {
  Arithmetic arithmetic = Arithmetic::kFloat;
  // Of the weights. Narrower ones than the arithmetic takes are widened as they are loaded,
  DType stored = DType::kF32;
  std::string weight_zero;    // and lose this, if it is given.
  std::vector<int64_t> rows;  // Where each row starts, in elements of the input.
  int64_t vectors = 1;
  std::vector<Digit> depth;  // The steps through a row, outermost first.
  // Words per step: 1, 2 or 4. With few channels, that many neighbouring lanes serve one channel.
  int64_t fold = 1;
  int64_t unroll = 1;  // Roughly, the steps per turn of the innermost loop.
  // For kByteChains, the steps of one. The caller declares `centers`, as in byte_pairs.h.
  int64_t chain = 1;
  // Bytes to prefetch per step from the uintptr_t `ahead`, which the caller declares.
  double prefetch = 0;
  // If set, a C expression for how many steps of the one digit of `depth` to take.
  std::string present_steps;
  const NarrowPanels* narrow = nullptr;  // What widens the weights, for floats.

  // What the accumulators hold.
  DType type() const { return SumsFloats(arithmetic) ? DType::kF32 : DType::kI32; }
  static std::string Sum(int64_t row, int64_t vector);

  // Declares the accumulators, at zero or at what `start` gives for their vector.
  void Declare(CWriter& c, const Simd& simd,
               const std::function<std::string(int64_t)>& start = {}) const;
  // `input` points to elements of the C type `element`, and `weights` to [step][vector] vectors.
  void Accumulate(CWriter& c, const Simd& simd, std::string_view element, std::string_view input,
                  std::string_view weights) const;
  // A line for each $sum, which is number $at: of row $i, vector $j, and pair of vectors $n.
  void EachSum(CWriter& c, std::string_view format) const;
  // Adds up folded lanes, so that each row's first accumulators have one lane per channel.
  void Unfold(CWriter& c, const Simd& simd) const;
};

}  // namespace ingot::simd
