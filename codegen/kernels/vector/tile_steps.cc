#include "codegen/kernels/vector/tile_steps.h"

#include <algorithm>

#include "codegen/kernels/vector/narrow_panels.h"

namespace ingot::simd {
namespace {

bool MultipliesByLane(const Tile& tile, const Simd& simd) {
  return simd.is_neon() && tile.arithmetic <= Arithmetic::kBytes;
}

class TileStepWriter {
 public:
  TileStepWriter(const Tile& tile, const Simd& simd, CWriter& c)
      : tile_(tile), simd_(simd), c_(c) {}

  void Write(size_t level, int64_t input, int64_t weights, int64_t first, int64_t words) const {
    if (MultipliesByLane(tile_, simd_)) return StepsByLane(level, input, weights, words);
    if (tile_.arithmetic == Arithmetic::kFloat16)
      return StepsInFloat16(level, input, weights, words);
    if (tile_.arithmetic == Arithmetic::kCrossed) return CrossedStep(level, input, weights);
    if (tile_.arithmetic == Arithmetic::kByteChains)
      return StepOfChain(level, input, weights, first % tile_.chain);
    if (tile_.arithmetic == Arithmetic::kByteMatrices) return StepOfMatrices(level, input, weights);
    if (tile_.arithmetic == Arithmetic::kHalves && simd_.unit().operand == VectorUnit::kScalar) {
      for (int half = 0; half < 2; ++half)
        c_.Block("", [&] { StepByScalars(level, input + half, weights + half * simd_.lanes()); });
      return;
    }
    Step(level, input, weights);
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
    tile_.EachSum(c_, "ingot_vi_end_chain(&held[$at], h$at, ones);");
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
};

}  // namespace

int64_t MostStepsAtOnce(const Tile& tile, const Simd& simd) {
  return tile.arithmetic == Arithmetic::kFloat16 ? 8 : MultipliesByLane(tile, simd) ? 4 : 1;
}

void WriteSteps(CWriter& c, const Tile& tile, const Simd& simd, const StepRun& run) {
  TileStepWriter(tile, simd, c).Write(run.level, run.input, run.weights, run.first, run.count);
}

void WriteLoneStep(CWriter& c, const Tile& tile, const Simd& simd, int64_t vector,
                   std::string_view input, std::string_view weights) {
  c.Line("const char* const a0 = (const char*)($0);", input);
  c.Line("const ingot_vi w0 = $0;", weights);
  TileStepWriter(tile, simd, c).AddStep(vector);
}

}  // namespace ingot::simd
