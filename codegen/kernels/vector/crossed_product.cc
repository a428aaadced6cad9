// Large float products for cores whose adders are apart from their multipliers.
//
// By Winograd's identity of 1968, (x0 + w1)(x1 + w0) = x0 w0 + x1 w1 + x0 x1 + w0 w1. So one
// multiplication and two additions give two products of a sum, and two terms that depend on the
// row alone or on the channel alone. *Crossing* half of all products so keeps both kinds of unit
// busy. It rounds little worse than a plain sum if inputs and weights are of one size, so both are
// balanced by powers of two: weights when they are packed, and each row as it is staged. A row
// that cannot be, such as one with an infinity, is multiplied plainly.

#include <algorithm>

#include "codegen/kernels/vector/crossed_weights.h"
#include "codegen/kernels/vector/tile_shape.h"

namespace ingot::simd {
namespace {

// With 16 registers, no other tile holds enough sums beside its operands.
constexpr int64_t kCrossedRows = 4, kCrossedVectors = 2;

class CrossedKernel : public Kernel {
 public:
  CrossedKernel(Convolution conv, Epilogue epilogue, const Simd& simd)
      : conv_(std::move(conv)),
        epilogue_(std::move(epilogue)),
        simd_(simd),
        rows_(conv_.images * conv_.height * conv_.width),
        depth_(conv_.taps() * conv_.group_inputs),
        panels_{.arithmetic = Arithmetic::kCrossed,
                .vectors = kCrossedVectors,
                .group_vectors = CeilDiv(conv_.channels(), simd.lanes())} {
    const Axis filter = Axis::Join({conv_.weights.y, conv_.weights.x, conv_.weights.input});
    for (int64_t k = 0; k < depth_; ++k) panels_.taps.push_back(filter.Offset(k));
  }

  bool SuitsValues() const override {
    return !conv_.graph->values[conv_.weights.source].constant.value().narrow() &&
           SuitsCrossing(panels_, conv_, simd_);
  }

  std::vector<Knob> Knobs(const KernelSpec&) const override {
    const int64_t weight_bytes = panels_.bytes(conv_, simd_);
    return {
        KnobOf("block_kib", {16, 32, 64, 128, 256, 512, 1024}, weight_bytes > 256 << 10 ? 1024 : 64,
               [&](int64_t kib) { return BandTiles(kib); }),
        KnobOf("slice_kib", {6, 12, 24, 48}, 12, [&](int64_t kib) { return Slices(kib); }),
        KnobOf("prefetch", {0, 1}, weight_bytes > 64 << 10 ? 1 : 0)};
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    band_rows_ = kCrossedRows * BandTiles(spec.schedule.at("block_kib"));
    slices_ = Slices(spec.schedule.at("slice_kib"));
    prefetches_ = spec.schedule.at("prefetch") != 0;
    input_ = arguments.Of(conv_.input.source);
    weights_ = PackCrossed(panels_, conv_, simd_, arguments);
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    const int64_t width = kCrossedVectors * simd_.lanes(), rest = conv_.channels() % width,
                  panels = CeilDiv(conv_.channels(), width);
    KernelCode code{.rows = CeilDiv(rows_, band_rows_) * panels};
    CWriter c;
    code.scratch_bytes = EmitDeclarations(c);
    const std::string present = conv_.ReachOf(rows_, conv_.channels()).count;
    DeclareIndex(c, "rows", present.empty() ? std::to_string(rows_) : present);
    if (!present.empty())
      c.Raw(ShareRows(code.rows, Substitute("(rows + $0 - 1) / $0 * $1", band_rows_, panels)));
    Loop(c, "r", "begin", "end", 1, [&] {
      c.Line("const ptrdiff_t n = r % $panels * $width, first = r / $panels * $band;",
             "panels"_a = panels, "width"_a = width, "band"_a = band_rows_);
      DeclareIndex(c, "count", AtMost("rows - first", std::to_string(band_rows_)));
      c.Block("if (r == begin || n == 0)", [&] { EmitBand(c); });
      if (rest == 0) return EmitPanel(c, width);
      c.Block(Substitute("if (n < $0)", conv_.channels() - rest), [&] { EmitPanel(c, width); });
      c.Block("else", [&] { EmitPanel(c, rest); });
    });
    code.body = c.text();
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  int64_t BandTiles(int64_t kib) const {
    return Partition(CeilDiv(rows_, kCrossedRows), CeilDiv(kib << 10, 4 * kCrossedRows * depth_))
        .size;
  }

  int64_t Slices(int64_t kib) const {
    const int64_t wanted = CeilDiv(depth_ * kCrossedVectors * simd_.bytes(), kib << 10);
    for (int64_t count = wanted; count <= 3 * wanted; ++count) {
      if (depth_ / simd_.lanes() % count == 0) return count;
    }
    return 1;
  }

  // Gives the bytes of scratch.
  int64_t EmitDeclarations(CWriter& c) const {
    c.Line("const float* const in = (const float*)$0 + $1;", input_, conv_.input.start);
    c.Line("const float *const weights = $0, *const factors = weights + $1;", weights_,
           panels_.bytes(conv_, simd_) / 4);
    c.Line("const ingot_row_layout layout = {$0, $1, $2, $3};", slices_, depth_ / slices_,
           band_rows_ * depth_ / slices_, kCrossedRows * simd_.lanes());
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    scratch.Declare(c, "float", "staged", 4 * band_rows_ * depth_);
    scratch.Declare(c, "ingot_balance", "balances", 8 * band_rows_);
    if (!conv_.IsPointwise()) scratch.Declare(c, "float", "window", 4 * depth_);
    if (slices_ > 1)
      scratch.Declare(c, "float", "sums", band_rows_ * kCrossedVectors * simd_.bytes());
    return scratch.bytes();
  }

  std::string StagedRow(std::string_view row) const {
    return Axis({{band_rows_ / kCrossedRows, kCrossedRows * depth_ / slices_},
                 {kCrossedRows, simd_.lanes()}})
        .Offset(row);
  }

  // Stages rows as [slice][tile][vector of the depth][row]. The last row also fills its tile.
  void EmitBand(CWriter& c) const {
    const auto& input = conv_.input;
    const Window& window = conv_.window;
    Loop(c, "i", "0", Substitute("(count + $0 - 1) / $0 * $0", kCrossedRows), 1, [&] {
      DeclareIndex(c, "row", "first + " + AtMost("i", "count - 1"));
      DeclareIndex(c, "image", Axis({{conv_.images, 1}, {rows_ / conv_.images, 0}}).Offset("row"));
      DeclareIndex(c, "y",
                   Axis({{conv_.images, 0}, {conv_.height, window.stride[0]}, {conv_.width, 0}})
                       .Offset("row"));
      DeclareIndex(c, "x",
                   Axis({{rows_ / conv_.width, 0}, {conv_.width, window.stride[1]}}).Offset("row"));
      if (!conv_.IsPointwise()) EmitWindow(c);
      const std::string pixel =
          Sum({"in", input.image.Offset("image"), input.y.Offset("y"), input.x.Offset("x")});
      c.Line("balances[i] = ingot_balance_row(staged + ($0), layout, $1, factors);", StagedRow("i"),
             conv_.IsPointwise() ? pixel : "window");
    });
  }

  // Copies what one output reads.
  void EmitWindow(CWriter& c) const {
    const auto& input = conv_.input;
    const Window& window = conv_.window;
    Loop(c, "tap", conv_.taps(), [&] {
      c.Line("const ptrdiff_t v = y + tap / $0 * $1 - $2, u = x + tap % $0 * $3 - $4;",
             window.size[1], window.dilation[0], window.pad_before[0], window.dilation[1],
             window.pad_before[1]);
      c.Line("if ((size_t)v < $0 && (size_t)u < $1)", input.y.size(), input.x.size());
      c.Line("  ingot_copy_floats(window + tap * $0, in + ($1), $0);", conv_.group_inputs,
             Sum({input.image.Offset("image"), input.y.Offset("v"), input.x.Offset("u")}));
      c.Line("else ingot_zero_floats(window + tap * $0, $0);", conv_.group_inputs);
    });
  }

  void EmitPanel(CWriter& c, int64_t channels) const {
    const int64_t lanes = simd_.lanes(), vectors = CeilDiv(channels, lanes),
                  part = depth_ / slices_;
    const int64_t step = ElementsPerStep(Arithmetic::kCrossed);
    Tile tile{.arithmetic = Arithmetic::kCrossed,
              .vectors = vectors,
              .depth = {{part / lanes, kCrossedRows * lanes}, {lanes / step, step}},
              .unroll = lanes / step};
    for (int64_t i = 0; i < kCrossedRows; ++i) tile.rows.push_back(i * lanes);
    // Between them, the tiles of a band fetch the next slice.
    if (prefetches_)
      tile.prefetch = static_cast<double>(step * vectors * simd_.bytes()) /
                      conv_.FetchingTiles(band_rows_ / kCrossedRows);
    c.Line("const float *const panel = weights + n * $0, *const entry = factors + $0 + 2 * n;",
           depth_);
    Loop(c, "slice", slices_, [&] {
      c.Line("const float* const slice_data = panel + slice * $0;", part * vectors * lanes);
      const int64_t size = part * vectors * lanes;
      if (prefetches_) c.Line("uintptr_t next = (uintptr_t)(slice_data + $0), ahead = next;", size);
      Loop(c, "x", "0", "count", kCrossedRows, [&] {
        if (prefetches_ && !conv_.graph->sizes.empty())
          c.Line("if (ahead - next >= $0) ahead = next;", 4 * size);
        EmitTile(c, tile, channels);
      });
    });
  }

  void EmitTile(CWriter& c, const Tile& tile, int64_t channels) const {
    const int64_t lanes = simd_.lanes();
    const auto each_sum = [&](std::string_view format) {
      for (int64_t at = 0; at < kCrossedRows * tile.vectors; ++at) {
        c.Line(format, "sum"_a = Tile::Sum(at / tile.vectors, at % tile.vectors), "at"_a = at,
               "i"_a = at / tile.vectors, "factors"_a = (at % tile.vectors * 2 + 1) * lanes,
               "kept"_a = Substitute("sums + x * $0 + $1", tile.vectors * lanes, at * lanes));
      }
    };
    DeclareIndex(c, "row", "first + x");
    const Epilogue::Place origin = {"row", "n"};
    epilogue_.Seek(c, origin);
    if (prefetches_ && 4 * rows_ * conv_.channels() > 128 << 10) {
      c.Block(Substitute("if (slice == $0)", slices_ - 1), [&] {
        for (int64_t i = 0; i < kCrossedRows; ++i)
          epilogue_.Prefetch(c, origin, {std::to_string(i), "0"});
      });
    }
    tile.Declare(c, simd_,
                 [&](int64_t j) { return Substitute("ingot_vf_load(entry + $0)", 2 * j * lanes); });
    if (slices_ > 1) c.Block("if (slice > 0)", [&] { each_sum("$sum = ingot_vf_load($kept);"); });
    tile.Accumulate(c, simd_, "float",
                    Substitute("staged + (slice * $0 + x) * $1", band_rows_, depth_ / slices_),
                    "slice_data");
    if (slices_ > 1) {
      c.Block(Substitute("if (slice < $0)", slices_ - 1), [&] {
        each_sum("ingot_vf_store($kept, $sum);");
        c.Line("continue;");
      });
    }
    c.Line("ingot_vf done[$0];", kCrossedRows * tile.vectors);
    each_sum("done[$at] = ingot_uncross($sum, balances[x + $i], entry + $factors);");
    c.Line("if (ingot_any_unbalanced(balances + x))");
    c.Line(
        "  ingot_multiply_plainly(done, balances + x, staged + x * $0, layout, panel, entry, $1);",
        depth_ / slices_, tile.vectors);
    if (epilogue_.cost() <= 8) c.Line("#pragma GCC unroll $0", kCrossedRows);
    Loop(c, "i", kCrossedRows, [&] {
      if (rows_ % kCrossedRows != 0 || !conv_.graph->sizes.empty())
        c.Line("if (x + i >= count) break;");
      for (int64_t j = 0; j < tile.vectors; ++j) {
        epilogue_.Emit(c, Substitute("done[i * $0 + $1]", tile.vectors, j), origin,
                       {"i", std::to_string(j * lanes)}, std::min(lanes, channels - j * lanes));
      }
    });
  }

  Convolution conv_;
  Epilogue epilogue_;
  Simd simd_;
  int64_t rows_, depth_;
  Panels panels_;
  int64_t band_rows_ = 0, slices_ = 1;
  bool prefetches_ = false;
  std::string input_, weights_;
};

// Whether the products that are saved outweigh the staging, the longer epilogue, and the rows that
// fill the last tile. The time is over that of a plain product, as measured on Zen 3.
bool GainsByCrossing(const Convolution& conv, int64_t rows) {
  const double depth = conv.taps() * conv.group_inputs, channels = conv.channels();
  const double time = 0.87 + (conv.IsPointwise() ? 6 : 9) / channels + 8 / depth;
  return time * RoundUp(rows, kCrossedRows) < 0.99 * rows;
}

}  // namespace

std::unique_ptr<Kernel> MatchCrossedProduct(const Graph& group, const Simd& simd) {
  if (!simd.target().spare_adders) return nullptr;
  auto conv = Convolution::Of(group, simd);
  if (!conv || conv->quantized() || conv->weights.source < 0 || !conv->HasStoredWeights() ||
      conv->groups != 1 || conv->group_inputs % simd.lanes() != 0 ||
      !conv->input.channel.is_contiguous()) {
    return nullptr;
  }
  const int64_t rows = conv->images * conv->height * conv->width;
  auto epilogue = Epilogue::Of(group, simd, conv->node);
  if (!epilogue || !GainsByCrossing(*conv, rows) ||
      conv->ReachOf(rows, conv->channels()).has_gaps())
    return nullptr;
  conv->OrderChannelsAsOutput(*epilogue);
  if (!epilogue->SetAxes({rows, conv->channels()}) || epilogue->IsBetterTransposedLater())
    return nullptr;
  return std::make_unique<CrossedKernel>(std::move(*conv), std::move(*epilogue), simd);
}

}  // namespace ingot::simd
