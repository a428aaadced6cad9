// Matrix products with weights in blocks, of fewer than 8 bits, or tied to a table. See strips.h.
//
// With few rows the weights stream through once, decoded in registers, and memory sets the pace.
// Many rows are either rounded to bytes, where the model allows it, or multiplied by a panel that
// is decoded once for all of them.

#include <algorithm>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/strip_tile.h"
#include "codegen/kernels/vector/tile_shape.h"
#include "passes/ir/narrow.h"

namespace ingot::simd {
namespace {

constexpr int64_t kFewestRowsToDecodeFor = 8;
// Of the rows that every panel sweeps, which should stay in the second level of cache.
constexpr int64_t kBandBytes = 256 << 10;

class StripProductKernel : public Kernel {
 public:
  StripProductKernel(const Graph& group, const Node& product, const Matrices& a, Epilogue epilogue,
                     const Simd& simd)
      : group_(group),
        matrix_(group.values[product.operands[1]].constant.value()),
        a_(a),
        a_rows_(Axis::Join({a.matrix, a.row})),
        present_rows_(
            Reach(group, product.results[0], a_rows_.size(), matrix_.type().shape[1]).count),
        epilogue_(std::move(epilogue)),
        simd_(simd) {}

  bool SuitsValues() const override { return MultipliesStrips(group_); }
  bool FollowsSizes() const override { return true; }

  Settings Examine() const override {
    Settings facts = Strips::Examine(matrix_, 0).value();
    const std::optional<ScaledIntegers>& form = matrix_.narrow()->scaled;
    facts["rounds"] = form && form->rounds_inputs &&
                      StripTile::GainsByRounding(Strips(facts, matrix_, 0, simd_.lanes()), simd_);
    return facts;
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    const Strips strips(spec.facts, matrix_, 0, simd_.lanes());
    const bool rounds = spec.facts.at("rounds") != 0;
    // Codes take a second sum, and a third without a dot product.
    int64_t sums = rounds ? (simd_.has_byte_dot() ? 2 : 3) : 1;
    if (!rounds && strips.has_codes() && !Decodes(strips, rounds)) sums = 2;
    const int64_t vectors = rounds && simd_.is_x86()              ? 2
                            : a_rows_.size() <= 2                 ? 4
                            : sums == 1 && simd_.registers() > 16 ? 3
                                                                  : 2;
    const int64_t spare = simd_.is_scalar() || simd_.is_neon() ? 12 : simd_.registers() / 4;
    const int64_t most = std::max<int64_t>((simd_.registers() - spare) / sums / vectors, 1);
    const auto up_to = [](int64_t limit) {
      return [limit](int64_t n) { return std::min(n, limit); };
    };
    const bool is_small = spec.goal == Goal::kSize;
    return {KnobOf("tile_rows", {1, 2, 3, 4, 6, 8}, is_small ? 1 : most, up_to(a_rows_.size())),
            KnobOf("tile_vectors", {1, 2, 3, 4}, is_small ? 1 : vectors,
                   up_to(CeilDiv(strips.channels, strips.lanes)))};
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    const Strips& s = strips_.emplace(spec.facts, matrix_, 0, simd_.lanes());
    rounds_ = spec.facts.at("rounds") != 0;
    const int64_t rows = a_rows_.size();
    tile_rows_ = Partition(rows, spec.schedule.at("tile_rows")).size;
    vectors_ = std::min(spec.schedule.at("tile_vectors"), CeilDiv(s.channels, s.lanes));
    copies_ = Depth() != s.depth || !a_.column.is_contiguous() || !a_rows_.is_linear();
    const int64_t fitting = simd_.is_scalar() ? 1 : kBandBytes / (Depth() * (rounds_ ? 1 : 4));
    band_rows_ =
        std::min(RoundUp(Partition(rows, std::max<int64_t>(fitting, 1)).size, tile_rows_), rows);
    prefetches_ = !simd_.is_scalar() && spec.target.has_ample_memory();
    input_ = arguments.Of(a_.source);
    weights_ = s.Pack(simd_, arguments);
    if (s.has_codes() && s.zeros == Strips::kShared) zero_ = s.PackZero(arguments);
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    const int64_t panels = CeilDiv(strips_->channels, PanelChannels()), rows = a_rows_.size();
    KernelCode code{.rows = CeilDiv(rows, band_rows_) * panels};
    CWriter c;
    code.scratch_bytes = EmitDeclarations(c);
    DeclareIndex(c, "rows", present_rows_.empty() ? std::to_string(rows) : present_rows_);
    if (!present_rows_.empty() && band_rows_ < rows) {
      c.Line("$0", ShareRows(code.rows, Substitute("(rows + $band - 1) / $band * $panels",
                                                   "band"_a = band_rows_, "panels"_a = panels)));
    }
    c.Block("for (ptrdiff_t r = begin; r < end;)", [&] {
      c.Line(
          "const ptrdiff_t x0 = r / $panels * $band, count = rows - x0 < $band ? rows - x0 : "
          "$band;",
          "panels"_a = panels, "band"_a = band_rows_);
      EmitBand(c);
      c.Block(Substitute("for (ptrdiff_t n = r % $panels * $width; n < $channels && r < end; n += "
                         "$width, ++r)",
                         "panels"_a = panels, "width"_a = PanelChannels(),
                         "channels"_a = strips_->channels),
              [&] { EmitPanel(c); });
    });
    code.body = c.text();
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  bool Decodes(const Strips& strips, bool rounds) const {
    return strips.has_codes() && !rounds && !simd_.is_scalar() &&
           a_rows_.size() >= kFewestRowsToDecodeFor;
  }
  int64_t Depth() const { return strips_->groups() * strips_->group; }  // With its padding.
  int64_t PanelChannels() const { return vectors_ * simd_.lanes(); }
  int64_t RowStride() const { return copies_ ? Depth() : a_rows_.stride(); }

  // Gives the bytes of scratch.
  int64_t EmitDeclarations(CWriter& c) const {
    c.Line("const float* const in = (const float*)$input + $start;", "input"_a = input_,
           "start"_a = a_.start);
    if (!zero_.empty()) c.Line("const float zero = *(const float*)$0;", zero_);
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    if (copies_) scratch.Declare(c, "float", "copy", 4 * band_rows_ * Depth());
    if (Decodes(*strips_, rounds_))
      scratch.Declare(c, "float", "decoded", 4 * PanelChannels() * Depth());
    if (!rounds_) return scratch.bytes();
    const int64_t group_bytes = 4 * band_rows_ * strips_->groups() + simd_.bytes();
    scratch.Declare(c, "int8_t", "all_levels", band_rows_ * Depth());
    scratch.Declare(c, "float", "all_scales", group_bytes);
    scratch.Declare(c, "int32_t", "all_sums", group_bytes);
    return scratch.bytes();
  }

  // Makes `count` rows from `x0` ready for the tiles.
  void EmitBand(CWriter& c) const {
    if (copies_) {
      Loop(c, "x", "0", "count", 1, [&] {
        Loop(c, "k", Depth(), [&] {
          c.Line("copy[x * $padded + k] = k < $depth ? in[$at] : 0;", "padded"_a = Depth(),
                 "depth"_a = strips_->depth,
                 "at"_a = Sum({a_rows_.Offset("x0 + x"), a_.column.Offset("k")}));
        });
      });
    }
    c.Line("const float* const band = $0;", copies_ ? "copy" : Sum({"in", a_rows_.Offset("x0")}));
    if (!rounds_) return;
    // Rows that follow each other are one run of groups.
    const bool is_run = RowStride() == Depth();
    Loop(c, "x", "0", is_run ? "1" : "count", 1, [&] {
      c.Line(
          "ingot_round_groups(band + x * $stride, $rows * $groups, $size, all_levels + x * $depth, "
          "all_scales + x * $groups, all_sums + x * $groups, $factor);",
          "stride"_a = RowStride(), "rows"_a = is_run ? "count" : "1",
          "groups"_a = strips_->groups(), "size"_a = strips_->group, "depth"_a = Depth(),
          "factor"_a = StripTile::RowSumFactor(*strips_, simd_));
    });
  }

  void EmitPanel(CWriter& c) const {
    const int64_t rest = strips_->channels % PanelChannels(), whole = strips_->channels - rest;
    c.Line("const uint8_t* strip = (const uint8_t*)$weights + n / $lanes * $bytes;",
           "weights"_a = weights_, "lanes"_a = simd_.lanes(), "bytes"_a = strips_->strip_bytes());
    if (prefetches_)
      c.Line("uintptr_t ahead = (uintptr_t)strip + $0;", vectors_ * strips_->strip_bytes());
    if (whole == 0 || rest == 0) return EmitSweep(c, rest == 0 ? PanelChannels() : rest);
    c.Block(Substitute("if (n < $0)", whole), [&] { EmitSweep(c, PanelChannels()); });
    c.Block("else", [&] { EmitSweep(c, rest); });
  }

  // One panel of `channels`, over the band.
  void EmitSweep(CWriter& c, int64_t channels) const {
    const int64_t vectors = CeilDiv(channels, simd_.lanes());
    const bool decodes = Decodes(*strips_, rounds_);
    // Between them, the `tiles` of a band fetch the next panel.
    const auto tile = [&](const Strips& source, int64_t rows, int64_t tiles) {
      const int64_t prefetch =
          prefetches_ ? CeilDiv(vectors * strips_->strip_bytes(), strips_->groups() * tiles) : 0;
      EmitTile(c, {source, simd_, rows, vectors, RowStride(), rounds_, prefetch}, channels);
    };
    const auto many_rows = [&](int64_t rest) {
      const Strips source = decodes ? strips_->Decoded() : *strips_;
      const int64_t tiles = CeilDiv(band_rows_, tile_rows_);
      if (decodes) {
        StripTile{.strips = *strips_, .simd = simd_, .vectors = vectors}.Decode(c);
        c.Line("strip = (const uint8_t*)decoded;");
      }
      c.Block(Substitute("for (; x + $0 <= count; x += $0)", tile_rows_),
              [&] { tile(source, tile_rows_, tiles); });
      if (rest > 0) c.Block("if (x < count)", [&] { tile(source, rest, tiles); });
    };
    c.Line("ptrdiff_t x = 0;");
    if (present_rows_.empty()) return many_rows(a_rows_.size() % tile_rows_);
    // What whole tiles leave, such as a decoder's one token, goes a row at a time.
    c.Block(Substitute("if (count >= $0)", decodes ? kFewestRowsToDecodeFor : tile_rows_), [&] {
      c.Line("const uint8_t* const codes = strip;");
      many_rows(0);
      c.Line("strip = codes;");
    });
    c.Block("for (; x < count; ++x)", [&] { tile(*strips_, 1, 1); });
  }

  void EmitTile(CWriter& c, const StripTile& tile, int64_t channels) const {
    if (rounds_) {
      c.Line("const int8_t* const levels = all_levels + x * $0;", Depth());
      c.Line("const float* const row_scales = all_scales + x * $0;", strips_->groups());
      c.Line("const int32_t* const row_sums = all_sums + x * $0;", strips_->groups());
    } else {
      c.Line("const float* const row = band + x * $0;", RowStride());
    }
    tile.Accumulate(c);
    std::vector<std::string> sums;
    for (int64_t i = 0; i < tile.rows * tile.vectors; ++i)
      sums.push_back(Tile::Sum(i / tile.vectors, i % tile.vectors));
    c.Line("const $type done[] = {$sums};", "type"_a = simd_.Type(),
           "sums"_a = fmt::format("{}", fmt::join(sums, ", ")));
    DeclareIndex(c, "first", "x0 + x");
    const Epilogue::Place origin = {"first", "n"};
    epilogue_.Seek(c, origin);
    Loop(c, "i", tile.rows, [&] {
      for (int64_t j = 0, at = 0; at < channels; ++j, at += simd_.lanes()) {
        epilogue_.Emit(
            c, Substitute("done[i * $vectors + $j]", "vectors"_a = tile.vectors, "j"_a = j), origin,
            {"i", std::to_string(at)}, std::min<int64_t>(simd_.lanes(), channels - at));
      }
    });
  }

  const Graph& group_;
  Constant matrix_;
  Matrices a_;
  Axis a_rows_;
  std::string present_rows_;  // If that varies.
  Epilogue epilogue_;
  Simd simd_;

  std::optional<Strips> strips_;
  bool rounds_ = false, copies_ = false, prefetches_ = false;
  int64_t tile_rows_ = 1, vectors_ = 1, band_rows_ = 1;
  std::string input_, weights_, zero_;
};

// The anchor, if it multiplies floats by one stored matrix.
const Node* ProductByMatrix(const Graph& group) {
  const Node* node = AnchorOf(group);
  if (node == nullptr || !node->as<op::MatMul>()) return nullptr;
  const ValueInfo& matrix = group.values[node->operands[1]];
  return matrix.is_stored() && matrix.type.dtype == DType::kF32 && matrix.type.rank() == 2
             ? node
             : nullptr;
}

}  // namespace

bool MultipliesStrips(const Graph& group) {
  const Node* product = ProductByMatrix(group);
  if (product == nullptr) return false;
  const Constant& matrix = group.values[product->operands[1]].constant.value();
  const NarrowForm* form = matrix.narrow();
  // The tiles of other products decode the rest as they load it.
  return form != nullptr && (form->is_tied || !form->SuitsAnyTile(0)) && Strips::Examine(matrix, 0);
}

std::unique_ptr<Kernel> MatchStripProduct(const Graph& group, const Simd& simd) {
  const Node* product = ProductByMatrix(group);
  const auto a = product ? Matrices::Of(group, *product, 0) : std::nullopt;
  auto epilogue = a ? Epilogue::Of(group, simd, product) : std::nullopt;
  if (!a || !epilogue ||
      !epilogue->SetAxes(
          {a->matrix.size() * a->row.size(), group.shape(product->results[0]).back()}) ||
      epilogue->IsBetterTransposedLater()) {
    return nullptr;
  }
  return std::make_unique<StripProductKernel>(group, *product, *a, std::move(*epilogue), simd);
}

}  // namespace ingot::simd
