// 3x3 float convolutions by Winograd's method, which trades multiplications for additions.
//
// A *patch* of 4x4 or 6x6 input pixels gives 2x2 or 4x4 outputs. A block of patches is transformed
// into scratch; then, for one panel of channels, each position of the patch is a matrix product
// over all of them, on the usual tiles; then each patch's products are transformed into outputs.

#include <algorithm>
#include <array>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/tile.h"

namespace ingot::simd {
namespace {

// As in codegen/runtime/vector_winograd.c.
constexpr double kPointA = 0.625, kPointB = 1.5;

// What each position of a transformed patch takes of a filter's three taps.
std::vector<std::array<float, 3>> FilterTransform(int64_t size) {
  const std::vector<double> points =
      size == 2 ? std::vector<double>{0, 1, -1}
                : std::vector<double>{0, kPointA, -kPointA, kPointB, -kPointB};
  std::vector<std::array<float, 3>> rows;
  for (const double p : points) {
    double scale = 1;
    for (const double q : points) scale *= p == q ? 1 : p - q;
    rows.push_back({static_cast<float>(1 / scale), static_cast<float>(p / scale),
                    static_cast<float>(p * p / scale)});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// Fills [panel][position][input][channel of the panel].
void FillTransformed(const Convolution& conv, int64_t size, int64_t panel, int64_t lanes,
                     float* packed) {
  const Tensor tensor = conv.graph->values[conv.weights.source].constant->Load();
  const float* const weights = tensor.as<float>().data() + conv.weights.start;
  const auto transform = FilterTransform(size);
  const float* const g = transform[0].data();
  const int64_t side = size + 2, inputs = conv.group_inputs,
                padded = RoundUp(conv.channels(), lanes);
  int64_t taps[9];
  for (int k = 0; k < 9; ++k) taps[k] = conv.weights.y.Offset(k / 3) + conv.weights.x.Offset(k % 3);
  for (int64_t n = 0; n < conv.channels(); n += panel) {
    const int64_t width = std::min(panel, padded - n), count = std::min(panel, conv.channels() - n);
    std::vector<int64_t> channels(count);
    for (int64_t i = 0; i < count; ++i)
      channels[i] = conv.weights.channel.Offset(conv.channel_order.Offset(n + i));
    for (int64_t k = 0; k < inputs; ++k) {
      const float* const input = weights + conv.weights.input.Offset(k);
      for (int64_t i = 0; i < count; ++i) {
        const float* const w = input + channels[i];
        float* to = packed + n * side * side * inputs + k * width + i;
        for (const float* y = g; y != g + 3 * side; y += 3) {
          float row[3];
          for (int x = 0; x < 3; ++x)
            row[x] = y[0] * w[taps[x]] + y[1] * w[taps[3 + x]] + y[2] * w[taps[6 + x]];
          for (const float* x = g; x != g + 3 * side; x += 3, to += inputs * width) {
            *to = x[0] * row[0] + x[1] * row[1] + x[2] * row[2];
          }
        }
      }
    }
  }
}

TileProblem PatchProblem(const Convolution& conv, const Simd& simd, int64_t size) {
  return {.width = conv.images * CeilDiv(conv.height, size) * CeilDiv(conv.width, size),
          .vectors = CeilDiv(conv.channels(), simd.lanes()),
          .steps = conv.group_inputs,
          .row_bytes = conv.group_inputs * 4};
}

// The outputs along a patch's side that are estimated to be fastest: 2, 4, or 0 for no Winograd.
int64_t ChoosePatch(const Convolution& conv, const Simd& simd) {
  // Transformed weights are larger, and come from memory at a few bytes per cycle.
  const auto with_fetching = [&](double cycles, int64_t positions) {
    const double fetching = positions * conv.channels() * conv.group_inputs * 4 / 3.5;
    return std::max(cycles, fetching) + 0.3 * std::min(cycles, fetching);
  };
  const int64_t vectors = CeilDiv(conv.channels(), simd.lanes());
  const TileProblem direct{.width = conv.width,
                           .height = conv.images * conv.height,
                           .vectors = vectors,
                           .steps = 9 * conv.group_inputs};
  // The direct kernel folds few channels into full vectors.
  const double in_use =
      std::max(0.25, conv.channels() / static_cast<double>(vectors * simd.lanes()));
  double best =
      0.9 * with_fetching(ChooseTile(simd, direct).cycles * (in_use <= 0.5 ? in_use : 1), 9);
  int64_t chosen = 0;
  for (const int64_t size : {2, 4}) {
    const int64_t positions = (size + 2) * (size + 2);
    const TileProblem problem = PatchProblem(conv, simd, size);
    const int64_t transforms = problem.width * (vectors + CeilDiv(conv.group_inputs, simd.lanes()));
    const double cycles = with_fetching(
        positions * (ChooseTile(simd, problem).cycles + transforms * (size + 2.0)), positions);
    constexpr int64_t kMostWeights = 8 << 20;
    if (cycles < best && positions * conv.channels() * conv.group_inputs <= kMostWeights) {
      best = cycles;
      chosen = size;
    }
  }
  return chosen;
}

class WinogradKernel : public Kernel {
 public:
  WinogradKernel(Convolution conv, Epilogue epilogue, const Simd& simd, int64_t size)
      : conv_(std::move(conv)),
        epilogue_(std::move(epilogue)),
        simd_(simd),
        size_(size),
        positions_((size + 2) * (size + 2)),
        problem_(PatchProblem(conv_, simd, size)) {}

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
    const int64_t tile_bytes = tiles_.size * positions_ * (conv_.group_inputs + panel_) * 4;
    block_tiles_ =
        Partition(tiles_.count, CeilDiv(spec.schedule.at("block_kib") << 10, tile_bytes)).size;
    input_ = arguments.Of(conv_.input.source);
    weights_ = arguments.Add<float>(
        WeightBytes() / 4, simd_.bytes(),
        [conv = conv_, size = size_, panel = panel_, lanes = simd_.lanes()](float* packed) {
          FillTransformed(conv, size, panel, lanes, packed);
        });
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    CWriter c;
    c.Line("const float* const in = (const float*)$input + $start;", "input"_a = input_,
           "start"_a = conv_.input.start);
    c.Line("const float* const weights = $0;", weights_);
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    scratch.Declare(c, "float", "spread", positions_ * Stride(Pitch()) * 4);
    scratch.Declare(c, "float", "products", positions_ * Stride(panel_) * 4);
    scratch.Declare(c, "float", "padded", positions_ * Pitch() * 4);
    const int64_t panels = CeilDiv(conv_.channels(), panel_), rest = conv_.channels() % panel_;
    Loop(c, "r", "begin", "end", 1, [&] {
      c.Line("const ptrdiff_t n = r % $panels * $panel, t0 = r / $panels * $block;",
             "panels"_a = panels, "panel"_a = panel_, "block"_a = block_tiles_);
      c.Line("const ptrdiff_t t1 = t0 + $block < $tiles ? t0 + $block : $tiles;",
             "block"_a = block_tiles_, "tiles"_a = tiles_.count);
      c.Line("const ptrdiff_t p0 = $first, p1 = $last;", "first"_a = tiles_.Start("t0"),
             "last"_a = tiles_.Start("t1"));
      c.Block("if (r == begin || n == 0)", [&] { ForEachPatch(c, [&] { EmitInput(c); }); });
      if (panels == 1 || rest == 0) return EmitPanel(c, rest == 0 ? panel_ : rest);
      c.Block(Substitute("if (n < $0)", conv_.channels() - rest), [&] { EmitPanel(c, panel_); });
      c.Block("else", [&] { EmitPanel(c, rest); });
    });
    KernelCode code{.body = c.text(),
                    .rows = CeilDiv(tiles_.count, block_tiles_) * panels,
                    .scratch_bytes = scratch.bytes()};
    epilogue_.AllowInPlace(code);
    return code;
  }

 private:
  int64_t WeightBytes() const {
    return positions_ * conv_.group_inputs * problem_.vectors * simd_.bytes();
  }
  // Floats between the patches of one position of the transformed input.
  int64_t Pitch() const { return RoundUp(conv_.group_inputs, simd_.lanes()); }
  // Floats between positions: an odd number of cache lines, so that they use different sets.
  int64_t Stride(int64_t pitch) const {
    return (CeilDiv(block_tiles_ * tiles_.size * pitch, 16) | 1) * 16;
  }

  void ForEachPatch(CWriter& c, const CWriter::Body& body) const {
    const int64_t down = CeilDiv(conv_.height, size_), across = CeilDiv(conv_.width, size_);
    Loop(c, "p", "p0", "p1", 1, [&] {
      DeclareIndex(c, "image", Axis({{conv_.images, 1}, {down * across, 0}}).Offset("p"));
      DeclareIndex(c, "y", Axis({{conv_.images, 0}, {down, size_}, {across, 0}}).Offset("p"));
      DeclareIndex(c, "x", Axis({{conv_.images * down, 0}, {across, size_}}).Offset("p"));
      body();
    });
  }

  void EmitInput(CWriter& c) const {
    const auto& input = conv_.input;
    const int64_t side = size_ + 2, channels = conv_.group_inputs;
    c.Line("const float* const source = $0;", Sum({"in", input.image.Offset("image")}));
    c.Line("const ptrdiff_t top = y - $pad_top, left = x - $pad_left;",
           "pad_top"_a = conv_.window.pad_before[0], "pad_left"_a = conv_.window.pad_before[1]);
    c.Line("const float* patch = padded;");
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
          ForEachVector(c, simd_, "k", channels, [&](int64_t count) {
            const std::string from = Substitute(
                "source + ($0)", Sum({input.y.Offset("row"), input.x.Offset("column"), "k"}));
            c.Raw(simd_.Store(Substitute("padded + ((row - top) * $side + i) * $channels + k",
                                         "side"_a = side, "channels"_a = channels),
                              "inside ? " + simd_.Load(from, count) + " : " + simd_.Zero(), count));
          });
        });
      });
    });
    c.Line(
        "ingot_winograd_input(spread + (p - p0) * $pitch, $stride, patch, pitch, $channels, "
        "$channels, $size);",
        "pitch"_a = Pitch(), "stride"_a = Stride(Pitch()), "channels"_a = channels,
        "size"_a = size_);
  }

  void EmitPanel(CWriter& c, int64_t channels) const {
    const int64_t vectors = CeilDiv(channels, simd_.lanes());
    const int64_t slice = conv_.group_inputs * vectors * simd_.lanes();
    Loop(c, "position", positions_, [&] {
      c.Line("const float* const slice = weights + n * $channel_size + position * $slice_size;",
             "channel_size"_a = positions_ * conv_.group_inputs, "slice_size"_a = slice);
      if (prefetches_) c.Line("uintptr_t ahead = (uintptr_t)(slice + $0);", slice);
      Loop(c, "t", "t0", "t1", 1, [&] {
        c.Line("const ptrdiff_t at = $0 - p0;", tiles_.Start("t"));
        tiles_.Dispatch(c, "t", [&](int64_t rows) { EmitTile(c, rows, vectors); });
      });
    });
    ForEachPatch(c, [&] {
      ForEachVector(c, simd_, "j", channels, [&](int64_t count) { EmitOutput(c, count); });
    });
  }

  void EmitTile(CWriter& c, int64_t rows, int64_t vectors) const {
    Tile tile{.vectors = vectors, .depth = {{conv_.group_inputs, 1}}, .unroll = unroll_};
    for (int64_t i = 0; i < rows; ++i) tile.rows.push_back(i * Pitch());
    if (prefetches_) tile.prefetch = static_cast<double>(vectors * simd_.bytes()) / block_tiles_;
    tile.Declare(c, simd_);
    tile.Accumulate(c, simd_, "float",
                    Substitute("spread + position * $stride + at * $pitch",
                               "stride"_a = Stride(Pitch()), "pitch"_a = Pitch()),
                    "slice");
    c.Line("float* const to = products + position * $stride + at * $panel;",
           "stride"_a = Stride(panel_), "panel"_a = panel_);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < vectors; ++j) {
        c.Raw(simd_.Store(Substitute("to + $0", i * panel_ + j * simd_.lanes()), Tile::Sum(i, j),
                          simd_.lanes()));
      }
    }
  }

  void EmitOutput(CWriter& c, int64_t count) const {
    c.Line("ingot_vf rows[$0][6];", size_);
    c.Line("ingot_winograd_columns(rows, products + (p - p0) * $panel + j, $stride, $size);",
           "panel"_a = panel_, "stride"_a = Stride(panel_), "size"_a = size_);
    const Epilogue::Place origin = {"image", "y", "x", "n + j"};
    epilogue_.Seek(c, origin);
    if (epilogue_.cost() <= 8) c.Line("#pragma GCC unroll 4");
    Loop(c, "i", size_, [&] {
      if (conv_.height % size_ != 0) c.Line("if (y + i >= $0) break;", conv_.height);
      c.Line("ingot_winograd_gather(rows[i], $0);", size_);
      for (int64_t k = 0; k < size_; ++k) {
        if (k > 0 && k == conv_.width % size_)
          c.Line("if (x + $k >= $width) continue;", "k"_a = k, "width"_a = conv_.width);
        epilogue_.Emit(c, Substitute("rows[i][$0]", k), origin, {"0", "i", std::to_string(k), "0"},
                       count);
      }
    });
  }

  Convolution conv_;
  Epilogue epilogue_;
  Simd simd_;
  int64_t size_, positions_;
  TileProblem problem_;
  Partition tiles_;  // Of all patches.
  int64_t panel_ = 0, block_tiles_ = 1, unroll_ = 1;
  bool prefetches_ = false;
  std::string input_, weights_;
};

}  // namespace

std::unique_ptr<Kernel> MatchWinograd(const Graph& group, const Simd& simd) {
  auto conv = Convolution::Of(group, simd);
  const Shape ones = {1, 1};
  if (!conv || !conv->node->as<op::Conv>() || conv->window.size != Shape{3, 3} ||
      conv->window.stride != ones || conv->window.dilation != ones || conv->groups != 1 ||
      conv->group_inputs < simd.lanes() || !conv->HasStoredWeights()) {
    return nullptr;
  }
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
