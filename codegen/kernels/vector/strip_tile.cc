#include "codegen/kernels/vector/strip_tile.h"

#include <algorithm>

#include "codegen/kernels/vector/tile.h"

namespace ingot::simd {
namespace {

// NEON's dot product takes signed bytes, so a whole byte's code loses 128 there.
int64_t SignedOffset(const Strips& strips, const Simd& simd) {
  return strips.bits == 8 && !simd.unit().unsigned_bytes ? 128 : 0;
}

// Writes one turn of the loop over groups, `g`. A group's products are summed in `p`, and then
// scaled into the tile's sums.
class StripGroupWriter {
 public:
  StripGroupWriter(const StripTile& tile, CWriter& c)
      : t_(tile), s_(tile.strips), simd_(tile.simd), c_(c) {
    for (int64_t at = 0; at < t_.prefetch; at += 64)
      c_.Line("__builtin_prefetch((const void*)(ahead + $0), 0, 2);", at);
    if (t_.prefetch > 0) c_.Line("ahead += $0;", t_.prefetch);
    c_.Line("const uint8_t* const group = strip + $at + g * $bytes;", "at"_a = s_.weights_at(),
            "bytes"_a = s_.group_bytes());
    if (!s_.has_codes()) return;
    c_.Line("const ptrdiff_t block = (ptrdiff_t)((size_t)g / $groups) * $lanes;",
            "groups"_a = CeilDiv(s_.block, s_.group), "lanes"_a = s_.lanes);
  }

  void MultiplyReals() const {
    for (int64_t k = 0; k < s_.group; ++k) {
      c_.Block("", [&] {
        for (int64_t j = 0; j < t_.vectors; ++j) DeclareWeight(j, RealAt(j, k));
        MultiplyFloats("s", Substitute("g * $group + $k", "group"_a = s_.group, "k"_a = k));
      });
    }
  }

  void MultiplyCodes() const {
    EachSum([&](int64_t i, int64_t j) { Declare(DType::kF32, Part(i, j), simd_.Zero()); });
    ForWeights([&](const std::string& k) { MultiplyFloats("p", k); });
    for (int64_t j = 0; j < t_.vectors; ++j) {
      Declare(DType::kF32, Substitute("scale$0", j), Scale(j));
      for (int64_t i = 0; i < t_.rows; ++i) AddToSum(i, j, Part(i, j), Substitute("scale$0", j));
    }
  }

  void Decode() const {
    const auto store = [&](int64_t j, const std::string& k, const std::string& weight) {
      const std::string to =
          Substitute("decoded + ($first + $k) * $lanes", "first"_a = j * s_.groups() * s_.group,
                     "k"_a = k, "lanes"_a = s_.lanes);
      c_.Raw(simd_.Store(to, weight, s_.lanes));
    };
    for (int64_t j = 0; j < t_.vectors; ++j)
      Declare(DType::kF32, Substitute("scale$0", j), Scale(j));
    ForWeights([&](const std::string& k) {
      for (int64_t j = 0; j < t_.vectors; ++j) store(j, k, Substitute("w$0 * scale$0", j));
    });
  }

  void MultiplyBytes() const {
    const bool is_shared = s_.zeros == Strips::kShared;
    EachSum([&](int64_t i, int64_t j) {
      Declare(
          DType::kI32, Part(i, j),
          is_shared ? simd_.Splat(OfGroup("row_sums", i), DType::kI32) : simd_.Zero(DType::kI32));
    });
    // Without a dot product, 16-bit halves hold the sums of 32 weights of 4 bits.
    const int64_t run = simd_.has_byte_dot() ? s_.group : std::min<int64_t>(s_.group, 32);
    for (int64_t first = 0; first < s_.group; first += run) {
      c_.Block("", [&] { MultiplyRun(first, first + run); });
    }
    for (int64_t j = 0; j < t_.vectors; ++j) {
      Declare(DType::kF32, Substitute("scale$0", j), Scale(j));
      if (!is_shared) {
        Declare(DType::kF32, Substitute("zero$0", j),
                Substitute("$zero - $offset.0f", "zero"_a = Zero(j),
                           "offset"_a = SignedOffset(s_, simd_)));
      }
      for (int64_t i = 0; i < t_.rows; ++i) {
        std::string part = Substitute("ingot_vi_to_float($0)", Part(i, j));
        if (!is_shared)
          part = simd_.Fma(part, Substitute("zero$0", j),
                           simd_.Splat("(float)" + OfGroup("row_sums", i)));
        AddToSum(
            i, j,
            Substitute("$part * $scale", "part"_a = part, "scale"_a = OfGroup("row_scales", i)),
            Substitute("scale$0", j));
      }
    }
  }

 private:
  static std::string Part(int64_t row, int64_t vector, std::string_view name = "p") {
    return fmt::format("{}{}_{}", name, row, vector);
  }
  void EachSum(const std::function<void(int64_t row, int64_t vector)>& visit) const {
    for (int64_t i = 0; i < t_.rows * t_.vectors; ++i) visit(i / t_.vectors, i % t_.vectors);
  }
  void Declare(DType type, std::string_view name, std::string_view value) const {
    c_.Line("$type $name = $value;", "type"_a = simd_.Type(type), "name"_a = name,
            "value"_a = value);
  }
  void DeclareWeight(int64_t j, std::string_view value) const {
    Declare(DType::kF32, Substitute("w$0", j), value);
  }
  void AddToSum(int64_t i, int64_t j, std::string_view a, std::string_view b) const {
    c_.Line("$sum = $next;", "sum"_a = Tile::Sum(i, j),
            "next"_a = simd_.Fma(Tile::Sum(i, j), a, b));
  }

  // A pointer to `type`, `offset` bytes into strip `j` from `base`.
  std::string Into(std::string_view type, std::string_view base, int64_t j,
                   int64_t offset = 0) const {
    return Substitute("(const $type*)(const void*)($base + $offset)", "type"_a = type,
                      "base"_a = base, "offset"_a = j * s_.strip_bytes() + offset);
  }
  std::string RealAt(int64_t j, int64_t k) const {
    return s_.reals.Load(simd_, Into(s_.reals.type(), "group", j, k * s_.lanes * s_.reals.size()));
  }
  std::string Scale(int64_t j) const {
    return s_.reals.Load(simd_, Into(s_.reals.type(), "strip", j) + " + block");
  }
  std::string Zero(int64_t j) const {
    if (s_.zeros == Strips::kShared) return simd_.Splat("zero");
    const bool is_float = s_.zeros == Strips::kFloats;
    const std::string at =
        Into(is_float ? "float" : "uint8_t", "strip", j, s_.zeros_at()) + " + block";
    return is_float ? simd_.Load(at, s_.lanes) : AsFloat(simd_.Load(at, s_.lanes, DType::kU8));
  }
  std::string AsFloat(std::string_view integer) const {
    return Substitute(
        simd_.is_scalar() ? "(float)(int32_t)($0)" : "ingot_vi_to_float((ingot_vi)($0))", integer);
  }
  void DeclareWord(int64_t j, std::string_view word) const {
    const std::string at =
        Substitute("$group + $word * $lanes", "group"_a = Into("uint32_t", "group", j),
                   "word"_a = word, "lanes"_a = s_.lanes);
    c_.Line(simd_.is_scalar() ? "const uint32_t word$j = *($at);"
                              : "const ingot_vu word$j = (ingot_vu)ingot_vi_load($at);",
            "j"_a = j, "at"_a = at);
  }
  std::string OfGroup(std::string_view array, int64_t row) const {
    return Substitute("$array[$row + g]", "array"_a = array, "row"_a = row * s_.groups());
  }

  // For each depth of the group, declares its weights less their zero points, and calls `body`.
  void ForWeights(const std::function<void(const std::string& k)>& body) const {
    for (int64_t j = 0; j < t_.vectors; ++j) Declare(DType::kF32, Substitute("zero$0", j), Zero(j));
    Loop(c_, "q", s_.group / s_.word_depth(), [&] {
      for (int64_t j = 0; j < t_.vectors; ++j) DeclareWord(j, "q");
      for (int64_t k = 0; k < s_.word_depth(); ++k) {
        c_.Block("", [&] {
          for (int64_t j = 0; j < t_.vectors; ++j) {
            const std::string code =
                Substitute("word$j >> $shift & $mask", "j"_a = j,
                           "shift"_a = k % 4 * 8 + k / 4 * s_.bits, "mask"_a = (1 << s_.bits) - 1);
            DeclareWeight(j, Substitute("$code - zero$j", "code"_a = AsFloat(code), "j"_a = j));
          }
          body(Substitute("g * $group + q * $word + $k", "group"_a = s_.group,
                          "word"_a = s_.word_depth(), "k"_a = k));
        });
      }
    });
  }

  void MultiplyFloats(std::string_view sums, std::string_view k) const {
    for (int64_t i = 0; i < t_.rows; ++i) {
      const std::string x = Substitute("x$0", i);
      Declare(
          DType::kF32, x,
          simd_.Splat(Substitute("row[$first + $k]", "first"_a = i * t_.row_stride, "k"_a = k)));
      for (int64_t j = 0; j < t_.vectors; ++j) {
        const std::string sum = Part(i, j, sums);
        c_.Line("$sum = $next;", "sum"_a = sum, "next"_a = simd_.Fma(sum, Substitute("w$0", j), x));
      }
    }
  }

  std::string Levels(int64_t row, int64_t k) const {
    return Substitute("levels + (g * $group + $offset)", "group"_a = s_.group,
                      "offset"_a = row * s_.groups() * s_.group + k);
  }

  void MultiplyRun(int64_t first, int64_t end) const {
    const bool by_pairs = !simd_.has_byte_dot(), by_lane = !by_pairs && simd_.is_neon();
    if (by_pairs)
      EachSum([&](int64_t i, int64_t j) {
        Declare(DType::kI32, Part(i, j, "h"), simd_.Zero(DType::kI32));
      });
    const std::string_view field = SignedOffset(s_, simd_) > 0
                                       ? "(ingot_vi)(word$j ^ 0x80808080u)"
                                       : "(ingot_vi)(word$j >> $shift & ${mask}u)";
    const std::string_view step = by_pairs  ? "$half = ingot_vi_dot_pairs($half, w$j, x$i);"
                                  : by_lane ? "INGOT_DOT_BYTES_LANE($part, w$j, x$i, $lane);"
                                            : "$part = ingot_vi_dot_bytes($part, x$i, w$j);";
    // Sixteen weights are a whole number of words, and as many levels as NEON's lanes hold.
    for (int64_t base = first; base < end; base += 16) {
      c_.Block("", [&] {
        for (int64_t i = 0; by_lane && i < t_.rows; ++i)
          Declare(DType::kI32, Substitute("x$0", i),
                  simd_.Load(Levels(i, base), s_.lanes, DType::kI32));
        for (int64_t k = base; k < base + 16; k += 4) {
          c_.Block("", [&] {
            for (int64_t j = 0; j < t_.vectors; ++j) {
              DeclareWord(j, std::to_string(k / s_.word_depth()));
              Declare(DType::kI32, Substitute("w$0", j),
                      Substitute(field, "j"_a = j, "shift"_a = k % s_.word_depth() / 4 * s_.bits,
                                 "mask"_a = ((int64_t{1} << s_.bits) - 1) * 0x01010101));
            }
            EachSum([&](int64_t i, int64_t j) {
              if (j == 0 && !by_lane)
                Declare(DType::kI32, Substitute("x$0", i),
                        Substitute("ingot_vi_word($0)", Levels(i, k)));
              c_.Line(step, "half"_a = Part(i, j, "h"), "part"_a = Part(i, j), "i"_a = i, "j"_a = j,
                      "lane"_a = k / 4 % 4);
            });
          });
        }
      });
    }
    if (!by_pairs) return;
    EachSum([&](int64_t i, int64_t j) {
      c_.Line("$part = ingot_vi_widen_pairs($part, $half);", "part"_a = Part(i, j),
              "half"_a = Part(i, j, "h"));
    });
  }

  const StripTile& t_;
  const Strips& s_;
  const Simd& simd_;
  CWriter& c_;
};

}  // namespace

bool StripTile::GainsByRounding(const Strips& strips, const Simd& simd) {
  return strips.has_codes() && strips.group % 16 == 0 && simd.unit().bytes >= VectorUnit::kPairs &&
         (strips.bits < 8 || simd.has_byte_dot());
}

std::string StripTile::RowSumFactor(const Strips& strips, const Simd& simd) {
  return strips.zeros == Strips::kShared
             ? Substitute("$0 - (int32_t)zero", SignedOffset(strips, simd))
             : "-1";
}

void StripTile::Accumulate(CWriter& c) const {
  for (int64_t i = 0; i < rows * vectors; ++i) {
    c.Line("$type $sum = $zero;", "type"_a = simd.Type(),
           "sum"_a = Tile::Sum(i / vectors, i % vectors), "zero"_a = simd.Zero());
  }
  Loop(c, "g", strips.groups(), [&] {
    const StripGroupWriter group(*this, c);
    is_rounded           ? group.MultiplyBytes()
    : strips.has_codes() ? group.MultiplyCodes()
                         : group.MultiplyReals();
  });
}

void StripTile::Decode(CWriter& c) const {
  Loop(c, "g", strips.groups(), [&] { StripGroupWriter(*this, c).Decode(); });
}

}  // namespace ingot::simd
