#include "codegen/kernels/vector/tile.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/kernels/mcu/float_tile.h"
#include "codegen/kernels/vector/narrow_panels.h"
#include "codegen/kernels/vector/tile_steps.h"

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
    tile_.EachSum(c_, "ingot_vi h$at; held[$at] = $sum;");
    Nest(0);
    tile_.EachSum(c_, "$sum = held[$at];");
  }

 private:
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
      tile_.EachSum(c_, "$sum += ingot_float16s_widen(h${i}_$n, $j % 2);");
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
    const int64_t width = tile_.vectors * simd_.lanes() * ElementsPerStep(tile_.arithmetic);
    for (int64_t k = begin, words = 1; k < end; k += words) {
      words = 1;
      while (words < MostStepsAtOnce(tile_, simd_) && k + words < end &&
             axis.Offset(k + words) == axis.Offset(k) + words * ElementsPerStep(tile_.arithmetic)) {
        ++words;
      }
      c_.Block("", [&] {
        WriteSteps(c_, tile_, simd_, {level, axis.Offset(k), (k - begin) * width, k, words});
      });
    }
    c_.Line("w += $0;", (end - begin) * width);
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

void Tile::EachSum(CWriter& c, std::string_view format) const {
  for (int64_t at = 0; at < std::ssize(rows) * vectors; ++at) {
    const int64_t i = at / vectors, j = at % vectors;
    c.Line(format, "sum"_a = Sum(i, j), "at"_a = at, "i"_a = i, "j"_a = j, "n"_a = j / 2);
  }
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
