#include "codegen/kernels/vector/tile_shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/kernels/mcu/float_tile.h"
#include "support/diagnostic.h"

namespace ingot::simd {
namespace {

int InstructionsPerProduct(const Simd& simd, Arithmetic arithmetic) {
  const int instructions[] = {1, simd.unit().instructions_per_halves, 1, 3, 1, 2, 1, 1};
  return instructions[static_cast<int>(arithmetic)];
}

// Two multipliers with a latency of four, two loads per cycle, and a first-level cache of eight
// ways of 4 KiB. With one lane, instructions are counted.
double TileCycles(const Simd& simd, const TileProblem& problem, int64_t rows, int64_t vectors) {
  if (problem.arithmetic == Arithmetic::kFloat16) {
    const double registers = CeilDiv(vectors, 2);
    return problem.steps * (std::max(rows * registers / 2, 4.0) + rows / 16.0 + registers / 2) + 10;
  }
  const bool pairs_rows = problem.arithmetic == Arithmetic::kByteMatrices;
  const int instructions = InstructionsPerProduct(simd, problem.arithmetic);
  const double products = (pairs_rows ? RoundUp(rows, 2) : rows) * vectors * instructions;
  const double loads = rows + vectors * (pairs_rows ? 2 : 1);
  if (mcu::FillsFloatVectors(simd.target(), rows, vectors))
    return problem.steps * (products + loads) / 4 + 20;
  if (simd.is_scalar()) return problem.steps * (products + loads + 0.5) + 20;
  // On x86, a third unit does the addition that follows a product of integers.
  const bool adds_apart = simd.is_x86() && instructions > 1;
  double step = std::max({products / (adds_apart ? 3 : 2), loads / 2, 4.0}) + 0.2 * loads;
  if (!simd.is_x86() && (problem.arithmetic != Arithmetic::kFloat || simd.registers() < 32)) {
    // Small cores hide no loads. A widened one is two instructions, and one by lane serves four
    // steps.
    const bool widens = problem.arithmetic == Arithmetic::kHalves;
    const bool by_lane = simd.is_neon() && problem.arithmetic <= Arithmetic::kBytes;
    step = std::max(products / 2, 4.0) +
           0.5 * (rows * (by_lane ? 0.25 : 1.5) + vectors * (widens ? 2.5 : 1));
  }
  if (problem.steps * vectors * simd.bytes() > 24 << 10) {
    step = std::max(step, vectors * simd.bytes() / 20.0);
  }
  const int64_t sets = 4096 / std::gcd<int64_t>(problem.row_bytes, 4096);
  if (problem.row_bytes >= kCacheLine && rows > 7 * sets) step *= 1.2;
  // A short, tall tile's stores do not overlap the next one's products.
  if (simd.is_x86() && problem.steps < 32 && rows > 8) step *= 1.2;
  // Bytes are stored four vectors at a time, or else in pieces.
  const bool stores_pieces =
      !simd.is_x86() && problem.arithmetic != Arithmetic::kFloat && vectors % 4 != 0;
  return problem.steps * step + 10 + (stores_pieces ? rows * vectors * (vectors % 2 + 1) / 2.0 : 0);
}

double ProblemCycles(const Simd& simd, const TileProblem& problem, int64_t rows, int64_t vectors) {
  const int64_t lines = LinesPerTile(problem, rows);
  const Partition parts(problem.width, rows);
  const auto panel = [&](int64_t width) {
    if (width == 0) return 0.0;
    return parts.large * TileCycles(simd, problem, lines * parts.size, width) +
           (parts.count - parts.large) * TileCycles(simd, problem, parts.size - 1, width);
  };
  const int64_t whole = problem.vectors / vectors, repeats = problem.height / lines;
  return repeats * (whole * panel(vectors) + panel(problem.vectors % vectors));
}

int64_t MostVectors(const Simd& simd, const TileProblem& problem) {
  const bool has_few_rows =
      problem.width * problem.height <= 3 || mcu::FillsFloatVectors(simd.target(), 1, 8);
  return std::min<int64_t>(problem.vectors, has_few_rows ? 8 : simd.is_scalar() ? 4 : 6);
}

}  // namespace

Partition::Partition(int64_t total, int64_t limit)
    : count(CeilDiv(total, limit)),
      size(CeilDiv(total, count)),
      large(total - count * (size - 1)) {}

std::string Partition::Start(std::string_view index) const {
  if (large == count) return Substitute("$index * $size", "index"_a = index, "size"_a = size);
  return Substitute("$index * $small + ($index < $large ? $index : $large)", "index"_a = index,
                    "small"_a = size - 1, "large"_a = large);
}

std::string Partition::Covering(std::string_view present) const {
  if (present.empty()) return "";
  std::string of_large = Substitute("(($0) + $1) / $2", present, size - 1, size);
  if (large == count) return of_large;
  return Substitute(
      "(($present) <= $edge ? $of_large : (($present) - $large + $small - 1) / $small)",
      "present"_a = present, "edge"_a = large * size, "of_large"_a = of_large, "large"_a = large,
      "small"_a = size - 1);
}

void Partition::Dispatch(CWriter& c, std::string_view index,
                         const std::function<void(int64_t)>& body) const {
  if (large == count) return body(size);
  c.Block(Substitute("if ($index < $large)", "index"_a = index, "large"_a = large),
          [&] { body(size); });
  c.Block("else", [&] { body(size - 1); });
}

int64_t MostRows(const Simd& simd, Arithmetic arithmetic, int64_t vectors) {
  if (vectors > 4 && mcu::FillsFloatVectors(simd.target(), 3, vectors)) return 3;
  if (simd.is_scalar())
    return std::min<int64_t>(8, (simd.registers() - 3 - vectors) / (vectors + 1));
  const int64_t registers = simd.registers();
  if (arithmetic == Arithmetic::kFloat16)
    return std::min<int64_t>(12, (registers - 4) / (CeilDiv(vectors, 2) + 1));
  // A register for each two rows, and two of weights.
  if (arithmetic == Arithmetic::kByteMatrices)
    return std::min<int64_t>(12, (registers - 3) / (2 * vectors + 1) * 2);
  // A register for each row, and two of weights. Only low registers can give a lane.
  if (simd.is_neon() && arithmetic != Arithmetic::kBytePairs)
    return std::min<int64_t>(registers < 32 ? 4 : 12, (registers - 4) / (vectors + 1));
  if (simd.is_neon()) return std::min<int64_t>(12, (registers - 2 - 2 * vectors) / vectors);
  // Beside the weights: a row's word, and a product where multiplying and adding are two steps,
  // and for pairs a constant.
  const int64_t spare = std::max(InstructionsPerProduct(simd, arithmetic), simd.is_x86() ? 1 : 2);
  const int64_t rows = (simd.registers() - vectors - spare) / vectors;
  // A single row uses each weight once.
  return std::clamp<int64_t>(rows, vectors <= 8 ? 1 : 0, 14);
}

int64_t LinesPerTile(const TileProblem& problem, int64_t rows) {
  int64_t lines = std::max<int64_t>(1, rows / problem.width);
  while (problem.height % lines != 0) --lines;
  return lines;
}

TileShape ChooseTile(const Simd& simd, const TileProblem& problem) {
  TileShape best{.cycles = INFINITY};
  int64_t first = 1, last = MostVectors(simd, problem);
  if (problem.suits_any_rows)
    first = last =
        ChooseTile(simd, {problem.arithmetic, 240, 1, problem.vectors, problem.steps}).vectors;
  for (int64_t vectors = first; vectors <= last; ++vectors) {
    const int64_t most = MostRows(simd, problem.arithmetic, vectors);
    for (int64_t rows = 1; rows <= std::min(most, problem.width * problem.height); ++rows) {
      double cycles = ProblemCycles(simd, problem, rows, vectors);
      // Each further size of tile is more code to build and to fetch.
      if (problem.vectors % vectors != 0) cycles *= 1.01;
      if (problem.width % Partition(problem.width, rows).size != 0) cycles *= 1.01;
      if (cycles < best.cycles) best = {rows, vectors, cycles};
    }
  }
  return best;
}

std::vector<Knob> TileKnobs(const Simd& simd, const TileProblem& problem, Goal goal) {
  const TileShape best = ChooseTile(simd, problem);
  std::vector<int64_t> rows(MostRows(simd, problem.arithmetic, 1));
  std::vector<int64_t> vectors(MostVectors(simd, problem));
  std::iota(rows.begin(), rows.end(), 1);
  std::iota(vectors.begin(), vectors.end(), 1);
  const auto tile_pixels = [&](int64_t count) {
    return LinesPerTile(problem, count) * Partition(problem.width, count).size;
  };
  const bool is_wide = simd.is_x86() && best.vectors > 3 && best.rows * best.vectors > 12;
  int64_t unroll = is_wide ? 2 : problem.arithmetic == Arithmetic::kFloat16 ? 8 : 4;
  if (goal == Goal::kSize) unroll = 1;
  return {KnobOf("tile_rows", rows, best.rows, tile_pixels),
          KnobOf("tile_vectors", vectors, best.vectors), KnobOf("unroll", {1, 2, 4, 8}, unroll)};
}

TileShape ScheduledTile(const Simd& simd, const TileProblem& problem, const Settings& schedule) {
  const TileShape shape{schedule.at("tile_rows"), schedule.at("tile_vectors")};
  if (shape.rows > MostRows(simd, problem.arithmetic, shape.vectors)) {
    Fail(code::kDoesNotFit, "a tile of {} rows and {} vectors needs more than {} registers",
         shape.rows, shape.vectors, simd.registers());
  }
  return shape;
}

}  // namespace ingot::simd
