#pragma once

#include "codegen/kernels/vector/tile.h"

// How large a tile should be.
namespace ingot::simd {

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
