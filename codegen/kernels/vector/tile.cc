#include "codegen/kernels/vector/tile.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/kernels/mcu/float_tile.h"
#include "codegen/kernels/vector/narrow_panels.h"

namespace ingot::simd {
namespace {

// The most products that are summed in float16 before they join a float32 sum.
constexpr int64_t kLongestFloat16Sum = 256;

// Writes the loops of one tile. `a0`, `a1`, ... walk the input and `w` the weights.
class TileWriter {
 public:
  TileWriter(const Tile& tile, const Simd& simd, CWriter& c, std::string_view element)
      : tile_(tile), simd_(simd), c_(c), element_(element), depth_(Axis(tile.depth).digits()) {}

  void Write() {
    if (tile_.arithmetic == Arithmetic::kFloat16) return InFloat16();
    if (tile_.arithmetic != Arithmetic::kByteChains) return Nest(0);
    // Registers hold the chains, so the sums wait in memory.
    c_.Line("const int32_t* center = centers;");
    c_.Line("ingot_vi held[$0];", tile_.rows.size() * tile_.vectors);
    EachSum("ingot_vi h$at; held[$at] = $sum;");
    Nest(0);
    EachSum("$sum = held[$at];");
  }

  void AddStep(int64_t vector) const {
    std::string_view format = "$sum = ingot_vi_dot_byte_pairs($sum, w0, x$i);";
    if (tile_.arithmetic == Arithmetic::kByteChains) {
      Define("c", 0, "ingot_vi_negate_halves(ingot_vi_add_middle(ingot_vi_zero(), w0))");
      format = "$sum = ingot_vi_widen_pairs($sum, ingot_vi_chain(c0, w0, x$i));";
    } else if (simd_.is_neon()) {
      format =
          "$sum = ingot_vi_end_pairs($sum, "
          "ingot_vi_continue_pairs(ingot_vi_begin_pairs(w0, x$i), w0, x$i));";
    }
    for (size_t i = 0; i < tile_.rows.size(); ++i) {
      Define("x", i, Spread(Input(0, tile_.rows[i])));
      c_.Line(format, "sum"_a = Tile::Sum(i, vector), "i"_a = i);
    }
  }

 private:
  void EachSum(std::string_view format) const {
    for (int64_t at = 0; at < std::ssize(tile_.rows) * tile_.vectors; ++at) {
      const int64_t i = at / tile_.vectors, j = at % tile_.vectors;
      c_.Line(format, "at"_a = at, "sum"_a = Tile::Sum(i, j), "i"_a = i, "n"_a = j / 2,
              "half"_a = j % 2);
    }
  }

  // Outer steps are a loop around short sums. h$i_$n holds row i of vectors 2n and 2n + 1.
  void InFloat16() {
    const Axis whole(depth_);
    int64_t inner = std::min(whole.size(), kLongestFloat16Sum);
    while (whole.size() % inner != 0 || !whole.Split({whole.size() / inner, inner})) --inner;
    const std::vector<Axis> parts = whole.Split({whole.size() / inner, inner}).value();
    depth_ = parts[1].digits();
    c_.Line("const uint16_t* const start = a0;");
    Loop(c_, "part", parts[0].size(), [&] {
      c_.Line("const uint16_t* const a0 = start + ($0);", parts[0].Offset("part"));
      for (size_t i = 0; i < tile_.rows.size(); ++i)
        c_.Unroll(CeilDiv(tile_.vectors, 2), "ingot_vs h${row}_$i = {0};", "row"_a = i);
      Nest(0);
      EachSum("$sum += ingot_float16s_widen(h${i}_$n, $half);");
    });
  }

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
    if (tile_.chain > 1) return tile_.chain;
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
    const bool is_float16 = tile_.arithmetic == Arithmetic::kFloat16;
    const int64_t most_words = is_float16 ? 8 : by_lane ? 4 : 1;
    for (int64_t k = begin, words = 1; k < end; k += words) {
      words = 1;
      while (words < most_words && k + words < end &&
             axis.Offset(k + words) == axis.Offset(k) + words * ElementsPerStep(tile_.arithmetic)) {
        ++words;
      }
      c_.Block("", [&] {
        const int64_t input = axis.Offset(k), weights = (k - begin) * width;
        if (by_lane) return StepsByLane(level, input, weights, words);
        if (is_float16) return StepsInFloat16(level, input, weights, words);
        if (tile_.arithmetic == Arithmetic::kCrossed) return CrossedStep(level, input, weights);
        if (tile_.arithmetic == Arithmetic::kByteChains)
          return StepOfChain(level, input, weights, k % tile_.chain);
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

  // As StepsByLane. A row's load may pass its last step, as staging allows.
  void StepsInFloat16(size_t level, int64_t input, int64_t weights, int64_t words) const {
    const int64_t registers = CeilDiv(tile_.vectors, 2), lanes = simd_.lanes();
    for (size_t i = 0; i < tile_.rows.size(); ++i)
      Define("x", i, simd_.Load(Input(level, input + tile_.rows[i]), lanes));
    for (int64_t n = 0; n <= words * registers; ++n) {
      const int64_t vector = n % registers * 2,
                    at = weights + (n / registers * tile_.vectors + vector) * lanes;
      if (n < words * registers) {
        Define(
            "w", n,
            simd_.Load(Substitute("w + $0", at), vector + 1 < tile_.vectors ? lanes : lanes / 2));
      }
      if (n == 0) continue;
      c_.Unroll(tile_.rows.size(), "INGOT_FLOAT16_FMA_LANE(h${i}_$to, w$n, x$i, $lane);",
                "to"_a = (n - 1) % registers, "n"_a = n - 1, "lane"_a = (n - 1) / registers);
    }
  }

  // A step's weights are [vector][element]. Its first two elements are crossed.
  void CrossedStep(size_t level, int64_t input, int64_t weights) const {
    const int64_t rows = tile_.rows.size();
    for (const auto& [first, count] : {std::pair(0, 2), {2, 1}, {3, 1}}) {
      c_.Block("", [&] {
        for (int64_t n = 0; n < count * tile_.vectors; ++n) {
          Define("w", n,
                 Weights(weights + n / count * VectorElements() +
                         (first + n % count) * simd_.lanes()));
        }
        for (int64_t i = 0; i < rows; ++i) {
          for (int k = 0; k < count; ++k)
            Define("x", 2 * i + k, Spread(Input(level, input + tile_.rows[i] + first + k)));
          for (int64_t j = 0; j < tile_.vectors; ++j) {
            c_.Line(count == 2 ? "$sum = ingot_vf_fma_crossed($sum, w$w, w$next_w, x$x, x$next_x);"
                               : "$sum = ingot_vf_fma($sum, w$w, x$x);",
                    "sum"_a = Tile::Sum(i, j), "w"_a = count * j, "next_w"_a = count * j + 1,
                    "x"_a = 2 * i, "next_x"_a = 2 * i + 1);
          }
        }
      });
    }
  }

  void StepOfChain(size_t level, int64_t input, int64_t weights, int64_t link) const {
    for (int64_t j = 0; j < tile_.vectors; ++j)
      Define("w", j, Weights(weights + j * VectorElements()));
    for (size_t i = 0; i < tile_.rows.size(); ++i) {
      Define("x", i, Spread(Input(level, input + tile_.rows[i])));
      for (int64_t j = 0; j < tile_.vectors; ++j) {
        c_.Line(link == 0 ? "h$at = ingot_vi_begin_chain(center + $offset, w$j, x$i);"
                          : "h$at = ingot_vi_chain(h$at, w$j, x$i);",
                "at"_a = i * tile_.vectors + j, "offset"_a = j * simd_.lanes(), "j"_a = j,
                "i"_a = i);
      }
    }
    if (link + 1 < tile_.chain) return;
    c_.Line("center += $0;", tile_.vectors * simd_.lanes());
    c_.Line("const ingot_vi ones = ingot_vi_ones();");
    EachSum("ingot_vi_end_chain(&held[$at], h$at, ones);");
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
    const bool is_float = SumsFloats(tile_.arithmetic);
    if (tile_.fold > 1) {
      return Substitute("${cast}ingot_vf_repeat($address, $fold)",
                        "cast"_a = is_float ? "" : "(ingot_vi)", "address"_a = address,
                        "fold"_a = tile_.fold);
    }
    if (simd_.is_scalar()) return "*(" + address + ")";
    if (is_float) return Substitute("ingot_vf_word($0)", address);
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
    const auto in_c = [&] { TileWriter(*this, simd, c, element).Write(); };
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

void Tile::AddStep(CWriter& c, const Simd& simd, int64_t vector, std::string_view input,
                   std::string_view weights) const {
  c.Line("const char* const a0 = (const char*)($0);", input);
  c.Line("const ingot_vi w0 = $0;", weights);
  TileWriter(*this, simd, c, "char").AddStep(vector);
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

}  // namespace ingot::simd
