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

// As in VectorUnit. Matrices take two words a step.
enum class Arithmetic : uint8_t { kFloat, kHalves, kBytes, kBytePairs, kByteMatrices };

// How many inputs a step takes of a row, and weights of a channel.
constexpr int64_t ElementsPerStep(Arithmetic arithmetic) {
  constexpr int64_t kElements[] = {1, 2, 4, 4, 8};
  return kElements[static_cast<int>(arithmetic)];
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
  // Bytes to prefetch per step from the uintptr_t `ahead`, which the caller declares.
  double prefetch = 0;
  // If set, a C expression for how many steps of the one digit of `depth` to take.
  std::string present_steps;
  const NarrowPanels* narrow = nullptr;  // What widens the weights, for floats.

  // What the accumulators hold.
  DType type() const { return arithmetic == Arithmetic::kFloat ? DType::kF32 : DType::kI32; }
  static std::string Sum(int64_t row, int64_t vector);

  // Declares the accumulators, at zero or at what `start` gives for their vector.
  void Declare(CWriter& c, const Simd& simd,
               const std::function<std::string(int64_t)>& start = {}) const;
  // `input` points to elements of the C type `element`, and `weights` to [step][vector] vectors.
  void Accumulate(CWriter& c, const Simd& simd, std::string_view element, std::string_view input,
                  std::string_view weights) const;
  // Adds up folded lanes, so that each row's first accumulators have one lane per channel.
  void Unfold(CWriter& c, const Simd& simd) const;
};

// Covers `total` with the fewest parts of at most `limit`, whose sizes differ by at most one.
struct Partition {
  Partition() = default;
  Partition(int64_t total, int64_t limit);

  // Where part `index` starts, as a C expression.
  std::string Start(std::string_view index) const;
  // How many parts the first `present` elements reach into. Both are C expressions, or empty.
  std::string Covering(std::string_view present) const;
  // Calls `body` for the size of part `index`, in a branch if there are two sizes.
  void Dispatch(CWriter& c, std::string_view index,
                const std::function<void(int64_t size)>& body) const;

  int64_t count = 1, size = 1;
  int64_t large = 1;  // The parts before this have `size`, and the others one less.
};

struct TileProblem {
  Arithmetic arithmetic = Arithmetic::kFloat;
  int64_t width = 1;   // Rows that are evenly spaced,
  int64_t height = 1;  // and lines of those. A tile may take several whole lines.
  int64_t vectors = 1;
  int64_t steps = 1;
  int64_t row_bytes = 4;        // Between neighbouring rows.
  bool suits_any_rows = false;  // The tile's vectors are those that many rows would have.
};

struct TileShape {
  int64_t rows = 1, vectors = 1;
  double cycles = 0;  // Estimated, for the whole problem.
};

// The most rows that registers hold beside `vectors` of weights. May be zero.
int64_t MostRows(const Simd& simd, Arithmetic arithmetic, int64_t vectors);
// How many lines a tile of at most `rows` takes.
int64_t LinesPerTile(const TileProblem& problem, int64_t rows);
// The shape that a simple model of the core finds fastest.
TileShape ChooseTile(const Simd& simd, const TileProblem& problem);

// The knobs "tile_rows", "tile_vectors" and "unroll".
std::vector<Knob> TileKnobs(const Simd& simd, const TileProblem& problem, Goal goal);
// What they say. Throws `does-not-fit` if that is more than the registers hold.
TileShape ScheduledTile(const Simd& simd, const TileProblem& problem, const Settings& schedule);

}  // namespace ingot::simd
