#include "codegen/kernels/vector/tile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "codegen/kernels/mcu/float_tile.h"
#include "codegen/kernels/vector/narrow_panels.h"
#include "support/diagnostic.h"

namespace ingot::simd {
namespace {

constexpr int64_t kCacheLine = 64;

// Writes the loops of one tile. `a0`, `a1`, ... walk the input and `w` the weights.
class TileWriter {
 public:
  TileWriter(const Tile& tile, const Simd& simd, CWriter& c, std::string_view element)
      : tile_(tile), simd_(simd), c_(c), element_(element), depth_(Axis(tile.depth).digits()) {}

  void Nest(size_t level) const {
    const Axis rest({depth_.begin() + level, depth_.end()});
    if (!tile_.present_steps.empty()) return PresentSteps(rest);
    if (2 * rest.size() <= 3 * tile_.unroll) return Steps(level, rest, 0, rest.size());
    const Digit digit = depth_[level];
    const bool innermost = level + 1 == depth_.size();
    const int64_t batch = innermost ? Batch(digit.size) : 1;
    const std::string head = Substitute(
        "for (const $type* a$inner = a$outer, *const stop$inner = a$outer + $length; a$inner != "
        "stop$inner; a$inner += $step)",
        "type"_a = element_, "inner"_a = level + 1, "outer"_a = level,
        "length"_a = digit.size / batch * batch * digit.stride, "step"_a = batch * digit.stride);
    const std::string counted =
        Substitute("for (ptrdiff_t k$level = 0; k$level < $count; ++k$level)", "level"_a = level,
                   "count"_a = digit.size / batch);
    const bool by_pointer = innermost && digit.stride > 0 && digit.stride <= 4 * tile_.fold;
    c_.Block(by_pointer ? head : counted, [&] {
      if (!by_pointer) {
        c_.Line("const $type* const a$inner = a$outer + k$outer * $step;", "type"_a = element_,
                "inner"_a = level + 1, "outer"_a = level, "step"_a = batch * digit.stride);
      }
      innermost ? Steps(level + 1, rest, 0, batch) : Nest(level + 1);
    });
    if (innermost) Steps(level, rest, digit.size / batch * batch, digit.size);
  }

 private:
  void PresentSteps(const Axis& axis) const {
    c_.Line("ptrdiff_t k0 = 0;");
    for (const int64_t batch :
         std::set<int64_t, std::greater<>>{std::min(tile_.unroll, axis.size()), 1}) {
      c_.Block(Substitute("for (; k0 + $batch <= $steps; k0 += $batch)", "batch"_a = batch,
                          "steps"_a = tile_.present_steps),
               [&] {
                 c_.Line("const $type* const a1 = a0 + k0 * $stride;", "type"_a = element_,
                         "stride"_a = axis.stride());
                 Steps(1, axis, 0, batch);
               });
    }
  }

  // Prefers a batch that leaves no remainder.
  int64_t Batch(int64_t size) const {
    for (int64_t batch = tile_.unroll; 2 * batch > tile_.unroll; --batch) {
      if (size % batch == 0) return batch;
    }
    return tile_.unroll;
  }

  void Steps(size_t level, const Axis& axis, int64_t begin, int64_t end) const {
    if (begin == end) return;
    const auto ahead = static_cast<int64_t>(std::ceil(tile_.prefetch * (end - begin)));
    for (int64_t at = 0; at < ahead; at += kCacheLine) {
      c_.Line("__builtin_prefetch((const void*)(ahead + $0), 0, 2);", at);
    }
    if (ahead > 0) c_.Line("ahead += $0;", ahead);
    const int64_t width = tile_.vectors * VectorElements();
    const bool by_lane = simd_.is_neon() && tile_.arithmetic <= Arithmetic::kBytes;
    for (int64_t k = begin, words = 1; k < end; k += words) {
      words = 1;
      while (by_lane && words < 4 && k + words < end &&
             axis.Offset(k + words) == axis.Offset(k) + words * ElementsPerStep(tile_.arithmetic)) {
        ++words;
      }
      c_.Block("", [&] {
        const int64_t input = axis.Offset(k), weights = (k - begin) * width;
        if (by_lane) return StepsByLane(level, input, weights, words);
        if (tile_.arithmetic == Arithmetic::kByteMatrices)
          return StepOfMatrices(level, input, weights);
        if (tile_.arithmetic == Arithmetic::kHalves &&
            simd_.unit().operand == VectorUnit::kScalar) {
          for (int half = 0; half < 2; ++half)
            c_.Block("",
                     [&] { StepByScalars(level, input + half, weights + half * simd_.lanes()); });
          return;
        }
        Step(level, input, weights);
      });
    }
    c_.Line("w += $0;", (end - begin) * width);
  }

  // How many stored weights one vector of channels takes for a step.
  int64_t VectorElements() const { return simd_.lanes() * ElementsPerStep(tile_.arithmetic); }

  std::string Input(size_t level, int64_t offset) const {
    return Substitute("a$level + $offset", "level"_a = level, "offset"_a = offset);
  }

  // The register of weights that starts `offset` elements after `w`.
  std::string Weights(int64_t offset) const {
    const std::string address = Substitute("w + $0", offset);
    if (tile_.narrow) return tile_.narrow->Load(address, offset / simd_.lanes() % tile_.vectors);
    if (tile_.arithmetic != Arithmetic::kHalves || tile_.stored == DType::kI16)
      return simd_.Load(address, simd_.lanes(), tile_.type());
    return Substitute("(ingot_vi)(ingot_vs_load_bytes($address, 1)$less)", "address"_a = address,
                      "less"_a = tile_.weight_zero.empty() ? "" : " - " + tile_.weight_zero);
  }

  void Define(std::string_view letter, int64_t n, const std::string& value) const {
    c_.Line("const $type $letter$n = $value;", "type"_a = simd_.Type(tile_.type()),
            "letter"_a = letter, "n"_a = n, "value"_a = value);
  }

  // NEON multiplies by one lane of a vector, so one load serves a row for several steps.
  void StepsByLane(size_t level, int64_t input, int64_t weights, int64_t words) const {
    for (size_t i = 0; i < tile_.rows.size(); ++i)
      Define("x", i, simd_.Load(Input(level, input + tile_.rows[i]), words, tile_.type()));
    for (int64_t n = 0; n < words * tile_.vectors; ++n) {
      Define("w", n, Weights(weights + n * VectorElements()));
      // Each vector of weights is loaded one turn before its use, for cores that run in order.
      if (n > 0) MultiplyByLane(n - 1);
    }
    MultiplyByLane(words * tile_.vectors - 1);
  }

  // Halves take two instructions. All rows get the first before any gets the second.
  void MultiplyByLane(int64_t n) const {
    constexpr std::string_view kMacros[] = {"INGOT_FMA_LANE", "INGOT_DOT_HALF_LANE",
                                            "INGOT_DOT_BYTES_LANE"};
    const int turns = tile_.arithmetic == Arithmetic::kHalves ? 2 : 1;
    for (int turn = 0; turn < turns; ++turn) {
      for (size_t i = 0; i < tile_.rows.size(); ++i) {
        c_.Line("$macro($sum, w$n, x$i, $lane);",
                "macro"_a = kMacros[static_cast<int>(tile_.arithmetic)],
                "sum"_a = Tile::Sum(i, n % tile_.vectors), "n"_a = n, "i"_a = i,
                "lane"_a = n / tile_.vectors * turns + turn);
      }
    }
  }

  // Likewise for the three instructions of pairs, each of which waits for the one before.
  void MultiplyPairsInTurns(size_t row) const {
    c_.Unroll(tile_.vectors, "ingot_vi p${row}_$i = ingot_vi_begin_pairs(w$i, x$row);",
              "row"_a = row);
    c_.Unroll(tile_.vectors, "p${row}_$i = ingot_vi_continue_pairs(p${row}_$i, w$i, x$row);",
              "row"_a = row);
    c_.Unroll(tile_.vectors, "s${row}_$i = ingot_vi_end_pairs(s${row}_$i, p${row}_$i);",
              "row"_a = row);
  }

  // m$i_$n holds rows i and i + 1 by the two channels of register n. An odd row is its own partner.
  void StepOfMatrices(size_t level, int64_t input, int64_t weights) const {
    const std::vector<int64_t>& rows = tile_.rows;
    for (size_t i = 0; i < rows.size(); i += 2) {
      Define(
          "x", i,
          Substitute("ingot_vi_two_rows($upper, $lower)", "upper"_a = Input(level, input + rows[i]),
                     "lower"_a = Input(level, input + rows[std::min(i + 1, rows.size() - 1)])));
    }
    for (int64_t n = 0; n < 2 * tile_.vectors; ++n) {
      Define("w", n, Weights(weights + n * simd_.bytes()));
      for (size_t i = 0; i < rows.size(); i += 2)
        c_.Line("m${i}_$n = ingot_vi_dot_matrices(m${i}_$n, w$n, x$i);", "i"_a = i, "n"_a = n);
    }
  }

  // One half of each word, as a scalar times weights that fill their lanes.
  void StepByScalars(size_t level, int64_t input, int64_t weights) const {
    for (size_t i = 0; i < tile_.rows.size(); ++i) {
      c_.Line("const int32_t x$i = ingot_scalar_factor(*($address));", "i"_a = i,
              "address"_a = Input(level, input + tile_.rows[i]));
    }
    for (int64_t j = 0; j < tile_.vectors; ++j) {
      const std::string address = Substitute("w + $0", weights + j * VectorElements());
      Define("w", j,
             simd_.Load(address, simd_.lanes(), tile_.stored) +
                 (tile_.weight_zero.empty() ? "" : " - " + tile_.weight_zero));
      for (size_t i = 0; i < tile_.rows.size(); ++i)
        c_.Line("$sum = ingot_vi_add($sum, w$j * x$i);", "sum"_a = Tile::Sum(i, j), "j"_a = j,
                "i"_a = i);
    }
  }

  void Step(size_t level, int64_t input, int64_t weights) const {
    for (int64_t j = 0; j < tile_.vectors; ++j)
      Define("w", j, Weights(weights + j * VectorElements()));
    // AVX-512 multiplies by a float in memory, which pays if it is used once.
    const bool direct = tile_.arithmetic == Arithmetic::kFloat && tile_.fold == 1 &&
                        simd_.lanes() == 16 && tile_.vectors == 1;
    for (size_t i = 0; i < tile_.rows.size(); ++i) {
      const std::string address = Input(level, input + tile_.rows[i]);
      if (!direct) Define("x", i, Spread(address));
      if (simd_.is_neon() && tile_.arithmetic == Arithmetic::kBytePairs) {
        MultiplyPairsInTurns(i);
        continue;
      }
      for (int64_t j = 0; j < tile_.vectors; ++j) {
        const std::string sum = Tile::Sum(i, j), w = Substitute("w$0", j);
        c_.Line("$sum = $value;", "sum"_a = sum,
                "value"_a = direct ? Substitute("ingot_vf_fma_by($sum, $w, $address)",
                                                "sum"_a = sum, "w"_a = w, "address"_a = address)
                                   : MultiplyAdd(sum, w, Substitute("x$0", i)));
      }
    }
  }

  std::string Spread(const std::string& address) const {
    const bool is_float = tile_.arithmetic == Arithmetic::kFloat;
    if (tile_.fold > 1) {
      return Substitute("${cast}ingot_vf_repeat($address, $fold)",
                        "cast"_a = is_float ? "" : "(ingot_vi)", "address"_a = address,
                        "fold"_a = tile_.fold);
    }
    if (is_float) return simd_.Splat("*(" + address + ")");
    const bool pairs = tile_.arithmetic == Arithmetic::kBytePairs;
    return Substitute(pairs ? "ingot_vi_pair_word($0)" : "ingot_vi_word($0)", address);
  }

  std::string MultiplyAdd(const std::string& sum, const std::string& w,
                          const std::string& x) const {
    constexpr std::string_view kKinds[] = {"", "halves", "bytes", "byte_pairs"};
    if (tile_.arithmetic == Arithmetic::kFloat) return simd_.Fma(sum, w, x);
    return Substitute("ingot_vi_dot_$kind($sum, $w, $x)",
                      "kind"_a = kKinds[static_cast<int>(tile_.arithmetic)], "sum"_a = sum,
                      "w"_a = w, "x"_a = x);
  }

  const Tile& tile_;
  const Simd& simd_;
  CWriter& c_;
  std::string_view element_;
  std::vector<Digit> depth_;
};

int InstructionsPerProduct(const Simd& simd, Arithmetic arithmetic) {
  const int instructions[] = {1, simd.unit().instructions_per_halves, 1, 3, 1};
  return instructions[static_cast<int>(arithmetic)];
}

// Two multipliers with a latency of four, two loads per cycle, and a first-level cache of eight
// ways of 4 KiB. With one lane, instructions are counted.
double TileCycles(const Simd& simd, const TileProblem& problem, int64_t rows, int64_t vectors) {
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

std::string Tile::Sum(int64_t row, int64_t vector) {
  return Substitute("s${row}_$vector", "row"_a = row, "vector"_a = vector);
}

void Tile::Declare(CWriter& c, const Simd& simd,
                   const std::function<std::string(int64_t)>& start) const {
  for (size_t i = 0; i < rows.size(); ++i) {
    std::vector<std::string> sums;
    for (int64_t j = 0; j < vectors; ++j)
      sums.push_back(Sum(i, j) + " = " + (start ? start(j) : simd.Zero(type())));
    c.Line("$type $sums;", "type"_a = simd.Type(type()), "sums"_a = fmt::join(sums, ", "));
  }
}

void Tile::Accumulate(CWriter& c, const Simd& simd, std::string_view element,
                      std::string_view input, std::string_view weights) const {
  c.Block("", [&] {
    c.Line("const $type* const a0 = $input;", "type"_a = element, "input"_a = input);
    c.Line("const $type* w = $weights;", "type"_a = CType(stored), "weights"_a = weights);
    // Two rows of a vector of channels become two squares, and then rows again.
    const auto each_pair = [&](std::string_view format) {
      for (size_t i = 0; arithmetic == Arithmetic::kByteMatrices && i < rows.size(); i += 2) {
        for (int64_t j = 0; j < vectors; ++j) {
          c.Line(format, "upper"_a = Sum(i, j),
                 "lower"_a = Sum(std::min(i + 1, rows.size() - 1), j),
                 "left"_a = fmt::format("m{}_{}", i, 2 * j),
                 "right"_a = fmt::format("m{}_{}", i, 2 * j + 1));
        }
      }
    };
    each_pair("ingot_vi $left = ingot_vi_first_halves($upper, $lower);");
    each_pair("ingot_vi $right = ingot_vi_second_halves($upper, $lower);");
    const auto in_c = [&] { TileWriter(*this, simd, c, element).Nest(0); };
    if (simd.is_scalar() && present_steps.empty() && (narrow || stored == DType::kF32) &&
        element == "float") {
      mcu::FloatTile tile = {.rows = rows, .channels = vectors, .unroll = unroll};
      if (narrow) tile.weights = narrow->kind();
      const Axis steps(depth);
      for (const Digit& digit : steps.digits()) tile.depth.push_back({digit.size, digit.stride});
      return mcu::AccumulateFloats(tile, simd.target(), Sum, in_c, c);
    }
    in_c();
    each_pair("$lower = ingot_vi_second_halves($left, $right);");
    each_pair("$upper = ingot_vi_first_halves($left, $right);");
  });
}

void Tile::Unfold(CWriter& c, const Simd& simd) const {
  for (int64_t left = fold, count = vectors; left > 1; left /= 2, count = CeilDiv(count, 2)) {
    for (size_t i = 0; i < rows.size(); ++i) {
      for (int64_t j = 0; j < count; j += 2) {
        c.Line("$sum = ${type}_add_pairs($a, $b);", "sum"_a = Sum(i, j / 2),
               "type"_a = simd.Type(type()), "a"_a = Sum(i, j),
               "b"_a = Sum(i, std::min(j + 1, count - 1)));
      }
    }
  }
}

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
  const std::string of_large = Substitute("(($0) + $1) / $2", present, size - 1, size);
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
  const int64_t unroll = goal == Goal::kSize ? 1 : is_wide ? 2 : 4;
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
