// Windows that keep channels apart: depthwise convolutions and pools.
//
// Vectors run along the channels. A tile is a few neighbouring pixels of one line, which share
// their loads. Padding costs nothing: rows outside the image are skipped, and each tile at a border
// is written out without the taps that fall outside.

#include <algorithm>
#include <set>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/narrow_panels.h"
#include "codegen/kernels/vector/panels.h"
#include "codegen/kernels/vector/requantizer.h"
#include "codegen/kernels/vector/tile_shape.h"
#include "codegen/loops/scalar_c.h"
#include "passes/ir/build.h"

namespace ingot::simd {
namespace {

// Bounds on the code of one kernel.
constexpr int64_t kWidestWindow = 128, kMostBorderPixels = 96;

class ChannelwiseKernel : public Kernel {
 public:
  ChannelwiseKernel(Convolution conv, Epilogue epilogue, const Simd& simd)
      : conv_(std::move(conv)),
        epilogue_(std::move(epilogue)),
        simd_(simd),
        type_(conv_.input.type == DType::kF32 ? DType::kF32 : DType::kI32) {}

  Settings Examine() const override {
    return conv_.quantized() ? Requantizer::Examine(*conv_.graph, *conv_.node, simd_)
                             : NarrowPanels::Examine(conv_);
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    const int64_t taps = conv_.window.size[1];
    int64_t pixels = simd_.is_scalar() ? 4 : 8;
    // Strided tiles share few loads, and narrow ones read memory more nearly in order.
    if (simd_.is_x86() && type_ == DType::kF32) pixels = conv_.window.stride[1] > 1 ? 2 : 6;
    if (taps > 7 || epilogue_.cost() > 16) pixels /= 2;
    if (taps > 32 || spec.goal == Goal::kSize) pixels = 1;
    return {KnobOf("tile_rows", {1, 2, 4, 6, 8, 12}, pixels)};
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    line_ = Partition(conv_.width, spec.schedule.at("tile_rows"));
    input_ = arguments.Of(conv_.input.source);
    std::vector<int64_t> channels(RoundUp(conv_.channels(), simd_.lanes()), -1);
    for (int64_t i = 0; i < conv_.channels(); ++i) channels[i] = i;
    const auto pack = [simd = simd_](const Convolution& conv, Arguments& to) {
      return PackDepthwise(conv, simd, to);
    };
    narrow_ = NarrowPanels::Of(spec.facts, simd_);
    if (conv_.weights.source >= 0)
      weights_ = narrow_ ? narrow_->Pack(conv_, pack, channels, arguments) : pack(conv_, arguments);
    if (conv_.quantized()) {
      requantizer_.emplace(*conv_.quantized(), simd_, spec.facts, arguments, channels,
                           [count = conv_.channels()] { return std::vector<int64_t>(count); });
    }
    if (const auto* average = conv_.node->as<op::QAveragePool>()) {
      limits_ = arguments.Add<int32_t>(2, 4, [values = average->values](int32_t* limits) {
        limits[0] = values.min;
        limits[1] = values.max;
      });
    }
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    CWriter c;
    c.Line("const $type* const in = (const $type*)$input + $start;",
           "type"_a = CType(conv_.input.type), "input"_a = input_, "start"_a = conv_.input.start);
    if (!weights_.empty())
      c.Line("const $type* const weights = $weights;",
             "type"_a = CType(narrow_ ? narrow_->stored() : type_), "weights"_a = weights_);
    if (!limits_.empty()) c.Line("const int32_t* const limits = $0;", limits_);
    if (requantizer_) requantizer_->Declare(c);
    epilogue_.Declare(c);
    const Reach lines = conv_.ReachOf(conv_.images * conv_.height, conv_.width * conv_.channels());
    if (!lines.count.empty()) c.Raw(ShareRows(conv_.images * conv_.height, lines.count));
    Loop(c, "r", "begin", "end", 1, [&] {
      SkipGap(c, lines, "r");
      EmitLine(c);
    });
    KernelCode code{.body = c.text(), .rows = conv_.images * conv_.height};
    epilogue_.AllowInPlace(code);
    if (simd_.keeps_lines()) conv_.DescribeRows(epilogue_, false, code);
    return code;
  }

 private:
  int64_t Column(int64_t pixel, int64_t tap) const {
    const Window& window = conv_.window;
    return pixel * window.stride[1] + tap * window.dilation[1] - window.pad_before[1];
  }
  bool Exists(int64_t column) const { return column >= 0 && column < conv_.input.x.size(); }
  bool IsInside(int64_t x, int64_t pixels) const {
    return Exists(Column(x, 0)) && Exists(Column(x + pixels - 1, conv_.window.size[1] - 1));
  }

  void EmitLine(CWriter& c) const {
    const Window& window = conv_.window;
    DeclareIndex(c, "image", Axis({{conv_.images, 1}, {conv_.height, 0}}).Offset("r"));
    DeclareIndex(c, "y", Axis({{conv_.images, 0}, {conv_.height, 1}}).Offset("r"));
    c.Line("const ptrdiff_t top = y * $stride - $pad, below = $height - top;",
           "stride"_a = window.stride[0], "pad"_a = window.pad_before[0],
           "height"_a = conv_.input.y.size());
    c.Line("const ptrdiff_t first = top >= 0 ? 0 : ($round_up - top) / $dilation;",
           "round_up"_a = window.dilation[0] - 1, "dilation"_a = window.dilation[0]);
    c.Line("const ptrdiff_t last = below >= $span ? $taps : (below + $round_up) / $dilation;",
           "span"_a = window.Span(0), "taps"_a = window.size[0],
           "round_up"_a = window.dilation[0] - 1, "dilation"_a = window.dilation[0]);
    c.Line("const $type* const source = $image;", "type"_a = CType(conv_.input.type),
           "image"_a = Sum({"in", conv_.input.image.Offset("image")}));
    // Neighbouring tiles of one size that lie inside the image share a loop.
    const int64_t large_end = line_.large * line_.size;
    for (int64_t x = 0; x < conv_.width;) {
      const int64_t pixels = x < large_end ? line_.size : line_.size - 1;
      int64_t end = x + pixels;
      while (IsInside(x, end - x + pixels) && end < (x < large_end ? large_end : conv_.width)) {
        end += pixels;
      }
      Loop(c, "x", std::to_string(x), AtMost(std::to_string(end), conv_.PixelReach().count), pixels,
           [&] {
             ForEachVector(c, simd_, "n", conv_.channels(),
                           [&](int64_t count) { EmitTile(c, x, pixels, count); });
           });
      x = end;
    }
  }

  // A tile that has the borders of the one at pixel `like`.
  void EmitTile(CWriter& c, int64_t like, int64_t pixels, int64_t count) const {
    if (requantizer_) requantizer_->Seek(c, "n");
    c.Unroll(pixels, "$type s$i = $identity;", "type"_a = simd_.Type(type_),
             "identity"_a = Identity());
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;  // (pixel, tap) by column.
    std::vector<int64_t> taps(pixels);
    for (int64_t i = 0; i < pixels; ++i) {
      for (int64_t tap = 0; tap < conv_.window.size[1]; ++tap) {
        if (!Exists(Column(like + i, tap))) continue;
        readers[Column(i, tap)].emplace_back(i, tap);
        ++taps[i];
      }
    }
    if (narrow_) narrow_->Seek(c, "n");
    // A large window is summed row by row.
    const bool is_long = weights_.empty() && IsLongFloatSum(combine(), type_, conv_.taps());
    const std::string sum = is_long ? "part" : "s";
    if (is_long) c.Unroll(pixels, "$type excess$i = s$i;", "type"_a = simd_.Type(type_));
    Loop(c, "k", "first", "last", 1, [&] {
      if (is_long)
        c.Unroll(pixels, "$type part$i = $identity;", "type"_a = simd_.Type(type_),
                 "identity"_a = Identity());
      std::set<int64_t> loaded;
      for (const auto& [column, uses] : readers) {
        EmitLoad(c, column, readers.begin()->first, count);
        for (const auto& [pixel, tap] : uses) {
          if (!weights_.empty() && loaded.insert(tap).second) EmitWeight(c, tap);
          c.Line("$sum$pixel = $next;", "sum"_a = sum, "pixel"_a = pixel,
                 "next"_a = Combined(sum + std::to_string(pixel),
                                     Substitute("x$0", column - readers.begin()->first), tap));
        }
      }
      if (is_long) c.Unroll(pixels, simd_.AddCompensated("s$i", "part$i", "excess$i"));
    });
    const Epilogue::Place origin = {"image", "y", "x", "n"};
    epilogue_.Seek(c, origin);
    if (requantizer_ && requantizer_->CanStore(epilogue_)) {
      std::vector<Requantizer::Result> results;
      for (int64_t i = 0; i < pixels; ++i)
        results.push_back({Substitute("s$0", i), 0, count, {"0", "0", std::to_string(i), "0"}});
      return requantizer_->Store(c, epilogue_, origin, results);
    }
    for (int64_t i = 0; i < pixels; ++i) {
      epilogue_.Emit(c, Result(Substitute("s$0", i), taps[i]), origin,
                     {"0", "0", std::to_string(i), "0"}, count);
    }
  }

  void EmitLoad(CWriter& c, int64_t column, int64_t leftmost, int64_t count) const {
    const auto& input = conv_.input;
    if (column == leftmost) {
      c.Line(
          "const $type* const row = source + ((top + k * $dilation) * $y_stride + (x * $stride + "
          "$leftmost) * $x_stride + n * $channel_stride);",
          "type"_a = CType(input.type), "dilation"_a = conv_.window.dilation[0],
          "y_stride"_a = input.y.stride(), "stride"_a = conv_.window.stride[1],
          "leftmost"_a = leftmost, "x_stride"_a = input.x.stride(),
          "channel_stride"_a = input.channel.stride());
    }
    const std::string address = Substitute("row + $0", (column - leftmost) * input.x.stride());
    const std::string value =
        requantizer_ ? Substitute("ingot_vi_load_centered($address, $count, $signed, input_zero)",
                                  "address"_a = address, "count"_a = count,
                                  "signed"_a = +IsSigned(input.type))
                     : simd_.Load(address, count, input.type);
    c.Line("const $type x$i = $value;", "type"_a = simd_.Type(type_), "i"_a = column - leftmost,
           "value"_a = value);
  }

  void EmitWeight(CWriter& c, int64_t tap) const {
    const std::string address = Substitute(
        "weights + n * $taps + k * $row_size + $offset", "taps"_a = conv_.taps(),
        "row_size"_a = conv_.window.size[1] * simd_.lanes(), "offset"_a = tap * simd_.lanes());
    c.Line("const $type w$tap = $value;", "type"_a = simd_.Type(type_), "tap"_a = tap,
           "value"_a =
               narrow_ ? narrow_->Load(address, 0) : simd_.Load(address, simd_.lanes(), type_));
  }

  Combine combine() const {
    const auto* pool = conv_.node->as<op::Pool>();
    return pool ? pool->combine : Combine::kSum;
  }

  std::string Identity() const {
    if (requantizer_) return requantizer_->Start(0);
    if (combine() == Combine::kSum) return simd_.Zero(type_);
    return simd_.Splat(CLiteral(IdentityOf(combine(), conv_.input.type)), type_);
  }

  std::string Combined(const std::string& sum, const std::string& x, int64_t tap) const {
    if (requantizer_)
      return Substitute("ingot_vi_dot_low($sum, w$tap, $x)", "sum"_a = sum, "tap"_a = tap,
                        "x"_a = x);
    if (!weights_.empty()) return simd_.Fma(sum, Substitute("w$0", tap), x);
    return simd_.Combined(combine(), sum, x, type_);
  }

  std::string Result(const std::string& sum, int64_t taps) const {
    if (requantizer_) return requantizer_->Apply(sum, 0);
    if (narrow_) return narrow_->Finish(sum, 0);
    if (limits_.empty()) return sum;
    return Substitute(
        "ingot_vi_average($sum, last > first ? (int32_t)(last - first) * $taps : 0, limits)",
        "sum"_a = sum, "taps"_a = taps);
  }

  Convolution conv_;
  Epilogue epilogue_;
  Simd simd_;
  DType type_;  // Of the accumulators.
  Partition line_;
  std::optional<Requantizer> requantizer_;
  std::optional<NarrowPanels> narrow_;
  std::string input_, weights_, limits_;
};

}  // namespace

std::unique_ptr<Kernel> MatchChannelwise(const Graph& group, const Simd& simd) {
  auto conv = Convolution::Of(group, simd);
  if (!conv || conv->group_channels != 1 || conv->group_inputs != 1) return nullptr;
  const auto& input = conv->input;
  const Window& window = conv->window;
  const auto* pool = conv->node->as<op::Pool>();
  const bool wraps = pool && input.type != DType::kF32 && pool->combine != Combine::kMin &&
                     pool->combine != Combine::kMax;
  // Sums of integers are divided as floats.
  const bool is_inexact = conv->node->as<op::QAveragePool>() && conv->taps() > 1 << 15;
  if (wraps || is_inexact || (conv->weights.source >= 0 && !conv->HasStoredWeights()) ||
      !input.y.is_linear() || !input.x.is_linear() || !input.channel.is_contiguous() ||
      window.size[1] > kWidestWindow ||
      window.pad_before[1] + window.pad_after[1] > kMostBorderPixels * window.stride[1]) {
    return nullptr;
  }
  auto epilogue = Epilogue::Of(group, simd, conv->node);
  if (!epilogue || !epilogue->SetAxes({conv->images, conv->height, conv->width, conv->groups})) {
    return nullptr;
  }
  if (epilogue->IsBetterTransposedLater()) return nullptr;
  return std::make_unique<ChannelwiseKernel>(std::move(*conv), std::move(*epilogue), simd);
}

}  // namespace ingot::simd
