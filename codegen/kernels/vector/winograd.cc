// 3x3 convolutions by Winograd's method, which trades multiplications for additions.
//
// A *patch* of 4x4 or 6x6 input pixels gives 2x2 or 4x4 outputs. A block of patches is transformed
// into scratch; then, for one panel of channels, each position of the patch is a matrix product
// over all of them, on the usual tiles; then each patch's products are transformed into outputs.
// A patch whose outputs are not all finite is computed again, plainly.
// Bytes are transformed into int16, and their sums come out exactly.

#include <algorithm>

#include "codegen/kernels/vector/panels.h"
#include "codegen/kernels/vector/requantizer.h"
#include "codegen/kernels/vector/winograd_plan.h"

namespace ingot::simd {
namespace {

class WinogradKernel : public Kernel {
 public:
  WinogradKernel(Convolution conv, Epilogue epilogue, const Simd& simd, int64_t size)
      : conv_(std::move(conv)),
        epilogue_(std::move(epilogue)),
        simd_(simd),
        size_(size),
        positions_((size + 2) * (size + 2)),
        problem_(PatchProblem(conv_, simd, size)),
        element_(conv_.quantized() ? DType::kI16 : DType::kF32) {}

  bool SuitsValues() const override {
    if (conv_.graph->values[conv_.weights.source].constant.value().narrow()) return false;
    return conv_.quantized() ? TransformsExactly(conv_, size_) : LargestWeight(conv_) < 1e30F;
  }
  Settings Examine() const override {
    return conv_.quantized() ? Requantizer::Examine(*conv_.graph, *conv_.node, simd_) : Settings();
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    std::vector<Knob> knobs = TileKnobs(simd_, problem_, spec.goal);
    const int64_t kib = WeightBytes() >> 10;
    knobs.push_back(KnobOf("block_kib", {32, 64, 128, 256, 512, 1024},
                           kib > 640   ? 1024
                           : kib > 160 ? 256
                                       : 64));
    knobs.push_back(KnobOf("prefetch", {0, 1}, kib > 160 ? 1 : 0));
    return knobs;
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    const TileShape shape = ScheduledTile(simd_, problem_, spec.schedule);
    panel_ = shape.vectors * simd_.lanes();
    unroll_ = spec.schedule.at("unroll");
    prefetches_ = spec.schedule.at("prefetch") != 0;
    tiles_ = Partition(problem_.width, shape.rows);
    const int64_t tile_bytes = tiles_.size * positions_ * (problem_.steps + panel_) * 4;
    block_tiles_ =
        Partition(tiles_.count, CeilDiv(spec.schedule.at("block_kib") << 10, tile_bytes)).size;
    input_ = arguments.Of(conv_.input.source);
    weights_ = PackTransformed(conv_, simd_, size_, panel_, arguments);
    if (conv_.quantized()) {
      std::vector<int64_t> channels(RoundUp(conv_.channels(), simd_.lanes()), -1);
      for (int64_t i = 0; i < conv_.channels(); ++i) channels[i] = conv_.channel_order.Offset(i);
      requantizer_.emplace(*conv_.quantized(), simd_, spec.facts, arguments, channels,
                           [count = conv_.channels()] { return std::vector<int64_t>(count); });
    }
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    CWriter c;
    c.Line("const $type* const in = (const $type*)$input + $start;",
           "type"_a = CType(conv_.input.type), "input"_a = input_, "start"_a = conv_.input.start);
    c.Line("const $type* const weights = $at;", "type"_a = CType(element_), "at"_a = weights_);
    if (requantizer_) requantizer_->Declare(c);
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    scratch.Declare(c, CType(element_), "spread",
                    positions_ * Stride(Pitch(), element_) * SizeOf(element_));
    scratch.Declare(c, "float", "products", positions_ * Stride(panel_) * 4);
    scratch.Declare(c, CType(conv_.input.type), "padded",
                    positions_ * Pitch() * SizeOf(conv_.input.type));
    const int64_t panels = CeilDiv(conv_.channels(), panel_), rest = conv_.channels() % panel_;
    const int64_t rows = CeilDiv(tiles_.count, block_tiles_) * panels;
    const bool varies = !conv_.graph->sizes.empty();
    if (varies) DeclarePresentPatches(c, rows, panels);
    Loop(c, "r", "begin", "end", 1, [&] {
      c.Line("const ptrdiff_t n = r % $panels * $panel, t0 = r / $panels * $block;",
             "panels"_a = panels, "panel"_a = panel_, "block"_a = block_tiles_);
      c.Line("const ptrdiff_t t1 = t0 + $block < $tiles ? t0 + $block : $tiles;",
             "block"_a = block_tiles_, "tiles"_a = varies ? "tiles" : std::to_string(tiles_.count));
      c.Line("const ptrdiff_t p0 = $first, p1 = $last;", "first"_a = tiles_.Start("t0"),
             "last"_a = AtMost(tiles_.Start("t1"), varies ? "patches" : ""));
      c.Block("if (r == begin || n == 0)", [&] { ForEachPatch(c, [&] { EmitInput(c); }); });
      if (panels == 1 || rest == 0) return EmitPanel(c, rest == 0 ? panel_ : rest);
      c.Block(Substitute("if (n < $0)", conv_.channels() - rest), [&] { EmitPanel(c, panel_); });
      c.Block("else", [&] { EmitPanel(c, rest); });
    });
    KernelCode code{.body = c.text(), .rows = rows, .scratch_bytes = scratch.bytes()};
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  int64_t WeightBytes() const {
    return positions_ * problem_.steps * problem_.vectors * simd_.bytes();
  }
  // Elements between the patches of one position of the transformed input.
  int64_t Pitch() const { return RoundUp(conv_.group_inputs, simd_.bytes() / SizeOf(element_)); }
  // Elements between positions: an odd number of cache lines, so that they use different sets.
  int64_t Stride(int64_t pitch, DType type = DType::kF32) const {
    const int64_t line = 64 / SizeOf(type);
    return (CeilDiv(block_tiles_ * tiles_.size * pitch, line) | 1) * line;
  }

  // Only the patches that exist are numbered, so tiles are as full as at the bounds.
  void DeclarePresentPatches(CWriter& c, int64_t rows, int64_t panels) const {
    const auto count = [](const Reach& reach, int64_t bound, int64_t each) {
      return Substitute("($0 + $1) / $2", reach.count.empty() ? std::to_string(bound) : reach.count,
                        each - 1, each);
    };
    DeclareIndex(c, "down", count(conv_.LineReach(), conv_.height, size_));
    DeclareIndex(c, "across", count(conv_.PixelReach(), conv_.width, size_));
    DeclareIndex(c, "patches", count(conv_.ImageReach(), conv_.images, 1) + " * down * across");
    DeclareIndex(c, "tiles", tiles_.Covering("patches"));
    c.Raw(ShareRows(rows, Substitute("(tiles + $0 - 1) / $0 * $1", block_tiles_, panels)));
  }

  // Declares the `image` of patch `p`, and its first output's `y` and `x`.
  void LocatePatch(CWriter& c) const {
    if (!conv_.graph->sizes.empty()) {
      DeclareIndex(c, "line", "(uint32_t)p / (uint32_t)across");
      DeclareIndex(c, "image", conv_.images > 1 ? "(uint32_t)line / (uint32_t)down" : "0");
      DeclareIndex(c, "y", Substitute("(line - image * down) * $0", size_));
      return DeclareIndex(c, "x", Substitute("(p - line * across) * $0", size_));
    }
    const int64_t down = CeilDiv(conv_.height, size_), across = CeilDiv(conv_.width, size_);
    DeclareIndex(c, "image", Axis({{conv_.images, 1}, {down * across, 0}}).Offset("p"));
    DeclareIndex(c, "y", Axis({{conv_.images, 0}, {down, size_}, {across, 0}}).Offset("p"));
    DeclareIndex(c, "x", Axis({{conv_.images * down, 0}, {across, size_}}).Offset("p"));
  }

  void ForEachPatch(CWriter& c, const CWriter::Body& body) const {
    Loop(c, "p", "p0", "p1", 1, [&] {
      LocatePatch(c);
      body();
    });
  }

  bool PrefetchesPixels() const {
    return prefetches_ && conv_.graph->type(conv_.input.source).bytes() > 256 << 10;
  }

  // The transforms would wait for memory, which is idle during the products. So each tile fetches
  // lines of a patch: this panel's outputs, and its share of the inputs of the next block.
  void EmitPixelPrefetch(CWriter& c, int64_t channels) const {
    const auto& input = conv_.input;
    const int64_t side = size_ + 2, panels = CeilDiv(conv_.channels(), panel_);
    const int64_t share =
        CeilDiv(size_ * conv_.group_inputs * SizeOf(input.type), panels * kCacheLine);
    const std::string turns =
        Substitute("for (int turn = 0; turn < $0 && fetched < (p1 - p0) * $1; ++turn, ++fetched)",
                   CeilDiv(tiles_.size * side, positions_), side);
    c.Block(turns, [&] {
      c.Line("ptrdiff_t p = p0 + (uint32_t)fetched / $0, i = (uint32_t)fetched % $0;", side);
      c.Block(Substitute("if (i < $0)", size_), [&] {
        LocatePatch(c);
        const Epilogue::Place origin = {"image", "y + i", "x", "n"};
        epilogue_.Seek(c, origin);
        for (int64_t k = 0; k < size_; ++k) {
          for (int64_t j = 0; j < channels; j += kCacheLine / SizeOf(epilogue_.type()))
            epilogue_.Prefetch(c, origin, {"0", "0", std::to_string(k), std::to_string(j)});
        }
      });
      c.Line("p += p1 - p0;");
      LocatePatch(c);
      c.Line(
          "const uintptr_t from = (uintptr_t)in + sizeof *in * (size_t)($0) + (size_t)n / $1 * $2;",
          Sum({input.image.Offset("image"),
               input.y.Offset(Substitute("y + i - $0", conv_.window.pad_before[0])),
               input.x.Offset("x")}),
          panel_, share * kCacheLine);
      c.Unroll(share, "__builtin_prefetch((const void*)(from + $i * $line), 0, 2);",
               "line"_a = kCacheLine);
    });
  }

  // Declares the `patch` of input, and the `pitch` of its rows.
  void EmitPatch(CWriter& c) const {
    const auto& input = conv_.input;
    const int64_t side = size_ + 2, channels = conv_.group_inputs;
    const std::string_view type = CType(input.type);
    c.Line("const $type* const source = $image;", "type"_a = type,
           "image"_a = Sum({"in", input.image.Offset("image")}));
    c.Line("const ptrdiff_t top = y - $pad_top, left = x - $pad_left;",
           "pad_top"_a = conv_.window.pad_before[0], "pad_left"_a = conv_.window.pad_before[1]);
    c.Line("const $0* patch = padded;", type);
    c.Line("ptrdiff_t pitch = $0;", side * channels);
    // A patch is copied if it crosses a border, or if views such as an upsampling scatter it.
    const bool is_dense = conv_.HasDenseRows() && input.y.is_linear();
    if (is_dense) {
      c.Block(
          Substitute("if (top >= 0 && left >= 0 && top <= $last_top && left <= $last_left)",
                     "last_top"_a = input.y.size() - side, "last_left"_a = input.x.size() - side),
          [&] {
            c.Line("patch = source + (top * $y_stride + left * $x_stride);",
                   "y_stride"_a = input.y.stride(), "x_stride"_a = channels);
            c.Line("pitch = $0;", input.y.stride());
          });
    }
    c.Block(is_dense ? "else" : "", [&] {
      Loop(c, "row", "top", Substitute("top + $0", side), 1, [&] {
        c.Line("#pragma GCC unroll 6");
        Loop(c, "i", side, [&] {
          c.Line("const ptrdiff_t column = left + i;");
          c.Line("const int inside = (size_t)row < $height && (size_t)column < $width;",
                 "height"_a = input.y.size(), "width"_a = input.x.size());
          const std::string from =
              Substitute("source + ($0)", Sum({input.y.Offset("row"), input.x.Offset("column")}));
          const std::string to = Substitute("padded + ((row - top) * $side + i) * $channels",
                                            "side"_a = side, "channels"_a = channels);
          if (requantizer_) {
            return c.Line("inside ? memcpy($to, $from, $count) : memset($to, input_zero, $count);",
                          "to"_a = to, "from"_a = from, "count"_a = channels);
          }
          ForEachVector(c, simd_, "k", channels, [&](int64_t count) {
            c.Raw(simd_.Store(to + " + k",
                              "inside ? " + simd_.Load(from + " + k", count) + " : " + simd_.Zero(),
                              count));
          });
        });
      });
    });
  }

  void EmitInput(CWriter& c) const {
    EmitPatch(c);
    c.Line(
        "ingot_winograd_input$kind(spread + (p - p0) * $pitch, $stride, patch, pitch, $channels, "
        "$channels, $size$more);",
        "kind"_a = requantizer_ ? "_bytes" : "",
        "more"_a = requantizer_ ? Substitute(", $0, input_zero", +IsSigned(conv_.input.type)) : "",
        "pitch"_a = Pitch(), "stride"_a = Stride(Pitch(), element_),
        "channels"_a = conv_.group_inputs, "size"_a = size_);
  }

  void EmitPanel(CWriter& c, int64_t channels) const {
    const int64_t vectors = CeilDiv(channels, simd_.lanes());
    const int64_t slice = conv_.group_inputs * vectors * simd_.lanes();
    if (PrefetchesPixels()) c.Line("ptrdiff_t fetched = 0;");
    Loop(c, "position", positions_, [&] {
      c.Line("const $type* const slice = weights + n * $channel_size + position * $slice_size;",
             "type"_a = CType(element_), "channel_size"_a = positions_ * conv_.group_inputs,
             "slice_size"_a = slice);
      if (prefetches_) c.Line("uintptr_t ahead = (uintptr_t)(slice + $0);", slice);
      Loop(c, "t", "t0", "t1", 1, [&] {
        if (PrefetchesPixels()) EmitPixelPrefetch(c, channels);
        c.Line("const ptrdiff_t at = $0 - p0;", tiles_.Start("t"));
        tiles_.Dispatch(c, "t", [&](int64_t rows) { EmitTile(c, rows, vectors); });
      });
    });
    ForEachPatch(c, [&] {
      ForEachVector(c, simd_, "j", channels, [&](int64_t count) {
        requantizer_ ? EmitIntegerOutput(c, count) : EmitOutput(c, count, vectors * simd_.lanes());
      });
    });
  }

  void EmitTile(CWriter& c, int64_t rows, int64_t vectors) const {
    Tile tile{.arithmetic = problem_.arithmetic,
              .stored = element_,
              .vectors = vectors,
              .depth = {{problem_.steps, ElementsPerStep(problem_.arithmetic)}},
              .unroll = unroll_};
    for (int64_t i = 0; i < rows; ++i) tile.rows.push_back(i * Pitch());
    if (prefetches_) tile.prefetch = static_cast<double>(vectors * simd_.bytes()) / block_tiles_;
    tile.Declare(c, simd_);
    tile.Accumulate(c, simd_, CType(element_),
                    Substitute("spread + position * $stride + at * $pitch",
                               "stride"_a = Stride(Pitch(), element_), "pitch"_a = Pitch()),
                    "slice");
    c.Line("float* const to = products + position * $stride + at * $panel;",
           "stride"_a = Stride(panel_), "panel"_a = panel_);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < vectors; ++j) {
        c.Raw(simd_.Store(Substitute("to + $0", i * panel_ + j * simd_.lanes()), Tile::Sum(i, j),
                          simd_.lanes(), tile.type()));
      }
    }
  }

  void EmitOutput(CWriter& c, int64_t count, int64_t width) const {
    c.Line("ingot_vf rows[$0][6];", size_);
    c.Line("ingot_winograd_columns(rows, products + (p - p0) * $panel + j, $stride, $size);",
           "panel"_a = panel_, "stride"_a = Stride(panel_), "size"_a = size_);
    c.Unroll(size_, "ingot_winograd_gather(rows[$i], $size);", "size"_a = size_);
    c.Block(Substitute("if (__builtin_expect(ingot_winograd_is_spoiled(rows, $0), 0))", size_),
            [&] {
              EmitPatch(c);
              c.Line("float plain[$0];", size_ * size_ * simd_.lanes());
              c.Line(
                  "ingot_winograd_directly(plain, patch, pitch, $inputs, weights + n * $positions "
                  "* $inputs "
                  "+ j, $inputs * $width, $width, $size);",
                  "inputs"_a = conv_.group_inputs, "positions"_a = positions_, "width"_a = width,
                  "size"_a = size_);
              c.Unroll(size_ * size_,
                       "rows[$i / $size][$i % $size] = ingot_vf_load(plain + $i * $lanes);",
                       "size"_a = size_, "lanes"_a = simd_.lanes());
            });
    const Epilogue::Place origin = {"image", "y", "x", "n + j"};
    epilogue_.Seek(c, origin);
    if (epilogue_.cost() <= 8) c.Line("#pragma GCC unroll 4");
    Loop(c, "i", size_, [&] {
      if (conv_.height % size_ != 0) c.Line("if (y + i >= $0) break;", conv_.height);
      for (int64_t k = 0; k < size_; ++k) {
        if (k > 0 && k == conv_.width % size_)
          c.Line("if (x + $k >= $width) continue;", "k"_a = k, "width"_a = conv_.width);
        epilogue_.Emit(c, Substitute("rows[i][$0]", k), origin, {"0", "i", std::to_string(k), "0"},
                       count);
      }
    });
  }

  void EmitIntegerOutput(CWriter& c, int64_t count) const {
    c.Line("ingot_vu rows[$0][6];", size_);
    c.Line("ingot_winograd_whole_columns(rows, products + (p - p0) * $panel + j, $stride, $size);",
           "panel"_a = panel_, "stride"_a = Stride(panel_), "size"_a = size_);
    requantizer_->Seek(c, "n + j");
    const bool packs = requantizer_->CanStore(epilogue_) && conv_.width % size_ == 0;
    if (epilogue_.cost() <= 8) c.Line("#pragma GCC unroll 4");
    Loop(c, "i", size_, [&] {
      if (conv_.height % size_ != 0) c.Line("if (y + i >= $0) break;", conv_.height);
      const Epilogue::Place origin = {"image", "y + i", "x", "n + j"};
      epilogue_.Seek(c, origin);
      c.Line("ingot_winograd_whole_gather(rows[i], $0);", size_);
      std::vector<Requantizer::Result> results;
      for (int64_t k = 0; k < size_; ++k) {
        const std::string sum =
            Substitute("ingot_vi_add(ingot_winograd_unscaled(rows[i][$k], $size), $start)",
                       "k"_a = k, "size"_a = size_, "start"_a = requantizer_->Start(0));
        results.push_back({sum, 0, count, {"0", "0", std::to_string(k), "0"}});
        if (packs) continue;
        if (k > 0 && k == conv_.width % size_)
          c.Line("if (x + $k >= $width) continue;", "k"_a = k, "width"_a = conv_.width);
        epilogue_.Emit(c, requantizer_->Apply(sum, 0), origin, results.back().delta, count);
      }
      if (packs) requantizer_->Store(c, epilogue_, origin, results);
    });
  }

  Convolution conv_;
  Epilogue epilogue_;
  Simd simd_;
  int64_t size_, positions_;
  TileProblem problem_;
  DType element_;  // Of transformed inputs and weights.
  std::optional<Requantizer> requantizer_;
  Partition tiles_;  // Of all patches.
  int64_t panel_ = 0, block_tiles_ = 1, unroll_ = 1;
  bool prefetches_ = false;
  std::string input_, weights_;
};

}  // namespace

std::unique_ptr<Kernel> MatchWinograd(const Graph& group, const Simd& simd) {
  auto conv = Convolution::Of(group, simd);
  const Shape ones = {1, 1};
  if (!conv || conv->weights.source < 0 || conv->window.size != Shape{3, 3} ||
      conv->window.stride != ones || conv->window.dilation != ones || conv->groups != 1 ||
      conv->group_inputs < simd.lanes() || !conv->HasStoredWeights()) {
    return nullptr;
  }
  if (conv->quantized() && (conv->group_inputs < 2 * simd.lanes() || conv->group_inputs % 2 != 0))
    return nullptr;
  const int64_t size = ChoosePatch(*conv, simd);
  auto epilogue = Epilogue::Of(group, simd, conv->node);
  if (size == 0 || !epilogue || !conv->input.channel.is_contiguous()) return nullptr;
  conv->OrderChannelsAsOutput(*epilogue);
  if (!epilogue->SetAxes({conv->images, conv->height, conv->width, conv->channels()}))
    return nullptr;
  if (epilogue->IsBetterTransposedLater()) return nullptr;
  return std::make_unique<WinogradKernel>(std::move(*conv), std::move(*epilogue), simd, size);
}

}  // namespace ingot::simd
