// Operators that read an image at positions computed at run time.

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/convolution.h"
#include "passes/import/regions.h"
#include "passes/import/sized_idioms.h"
#include "passes/ir/checks.h"

namespace ingot::onnx_import {
namespace {

constexpr int kMostSampledAxes = 3;

// The position of the last pixel along a spatial axis of x[images, spatial..., channels].
Value LastPixel(Value x, int axis, DType type) {
  return (SizeAlong(x, axis + 1) - 1).As(type, x.builder());
}

Value WeightIfWithin(Value weight, Value at, Operand low, Operand high) {
  const Value above = GreaterEqual(at, low);
  return Select(And(above, LessEqual(at, high)), weight, 0.0);
}

Taps ZeroOutside(Taps taps, Value last) {
  for (Tap& tap : taps) tap.weight = WeightIfWithin(tap.weight, tap.position, 0.0, last);
  return taps;
}

// The weighted pixels of x[images, spatial..., channels] for each combination of taps, combined by
// `fn`. Positions are clamped. The result has the taps' shape, and then the channels.
Value Sample(Value x, Value image, const std::vector<Taps>& axes, Fn fn = Fn::kAdd) {
  if (axes.size() > kMostSampledAxes)
    Unsupported("sampling in more than 3 dimensions is not supported", "split the axes");
  Taps pixels = {{image, x.builder().Literal(axes.at(0)[0].weight.dtype(), 1)}};
  for (int axis = 0; axis < axes.size(); ++axis) {
    const auto size = static_cast<double>(x.dim(axis + 1));
    Taps extended;
    for (const Tap& pixel : pixels) {
      for (const Tap& tap : axes[axis]) {
        const Value index =
            Cast(Clamp(tap.position, 0.0, LastPixel(x, axis, tap.position.dtype())), DType::kI32);
        extended.push_back(
            {pixel.position * size + index, axis == 0 ? tap.weight : pixel.weight * tap.weight});
      }
    }
    pixels = std::move(extended);
  }
  Value result;
  for (const Tap& pixel : pixels) {
    const Value weight = Unsqueeze(Cast(pixel.weight, x.dtype()), -1);
    const Value term = Gather(AsMatrix(Whole(x, x.rank() - 1), -1), pixel.position, 0) * weight;
    result = result ? Apply(fn, result, term) : term;
  }
  return result;
}

// Mirrors about the centres of the outermost pixels if `corners`, and otherwise about their edges.
Value Mirrored(Value position, Value last, bool corners) {
  // Whole positions mirror to zero with a period of one, as they must where there is one pixel.
  const double edge = corners ? 0 : 0.5;
  const Value period = Max((last + 2 * edge) * 2.0, 1.0);
  const Value phase = Apply(Fn::kRem, Abs(position + edge), period);
  return Min(phase, period - phase) - edge;
}

Results DefineGridSample(const Call& call) {
  const Value x = ChannelsLast(call.input(0)), grid = call.input(1, x.rank());
  const int rank = x.rank() - 2;
  Require(rank > 0 && grid.dim(-1) == rank, "the grid needs one coordinate per spatial axis");
  CheckEqual(SizeAlong(x, 0), SizeAlong(grid, 0), call.b());
  const std::string_view mode =
      call.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = call.Flag("align_corners");
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Value last = LastPixel(x, axis, grid.dtype());
    const Value unit = Pick(grid, -1, rank - 1 - axis) + 1.0;
    const Value at = corners ? unit * (last / 2.0) : unit * ((last + 1.0) / 2.0) - 0.5;
    Taps taps = mode == "nearest"
                    ? Taps{{Apply(Fn::kRoundEven, at), call.b().Literal(at.dtype(), 1)}}
                : mode.ends_with("cubic") ? CubicTaps(at)
                                          : LinearTaps(at);
    for (Tap& tap : taps) {
      if (padding == "reflection") tap.position = Mirrored(tap.position, last, corners);
    }
    axes.push_back(padding == "zeros" ? ZeroOutside(taps, last) : taps);
  }
  const Value image = Positions(call.b(), axes[0][0].position.shape(), 0);
  return ChannelsFirst(
      Cast(Sample(Cast(x, IsFloat(x.dtype()) ? x.dtype() : grid.dtype()), image, axes), x.dtype()));
}

Results DefineAffineGrid(const Call& call) {
  const Value theta = call.input(0, 3);
  const Shape size = call.KnownInts(1, "the size of an AffineGrid");
  Require(size.size() == theta.dim(1) + 2, "the size does not fit the matrices");
  const Shape image(size.begin() + 2, size.end());
  std::vector<Value> coordinates = {Full(call.b(), {theta.dtype(), image}, 1)};
  for (int axis = 0; axis < image.size(); ++axis) {
    const auto count = static_cast<double>(image[axis]);
    const Value twice = Cast(Positions(call.b(), image, axis), theta.dtype()) * 2.0;
    const Value unit =
        call.Flag("align_corners") ? twice / std::max(count - 1, 1.0) : (twice + 1.0) / count;
    coordinates.insert(coordinates.begin(), Broadcast(unit - 1.0, image));
  }
  const Value points = AsMatrix(Stack(coordinates, -1), -1);
  return Reshape(MatMul(points, MoveAxis(theta, 2, 1)),
                 JoinShapes(JoinShapes({theta.dim(0)}, image), {theta.dim(1)}));
}

// Cuts each box into bins, and pools samples within each bin. Positions have the axes
// [boxes, bins down, samples down, bins across, samples across].
class RoiAlign {
 public:
  explicit RoiAlign(const Call& call)
      : b_(call.b()),
        x_(ChannelsLast(call.input(0, 4))),
        largest_(call.Choice("mode", {"avg", "max"}) == "max"),
        bins_{call.input(1, 2).dim(0), call.Int("output_height", 1), 1, call.Int("output_width", 1),
              1} {
    CheckType({x_.dtype(), bins_});
    const bool half_pixel =
        call.opset() >= 16 && call.Choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const Value boxes = call.input(1) * call.Float("spatial_scale", 1);
    const auto per_box = [&](Value v) { return Reshape(v, {v.dim(0), 1, 1, 1, 1}); };
    image_ = per_box(IndicesInto(call.input(0), 0, call.input(2)));
    for (const int axis : {0, 1}) {
      const Value start = per_box(Pick(boxes, 1, 1 - axis)),
                  extent = per_box(Pick(boxes, 1, 3 - axis)) - start;
      start_[axis] = half_pixel ? start - 0.5 : start;
      bin_size_[axis] =
          (half_pixel ? extent : Max(extent, 1.0)) / static_cast<double>(bins_[1 + 2 * axis]);
    }
  }

  // With `count` samples along each side of a bin.
  Value Fixed(int64_t count) const {
    Shape grid = bins_;
    grid[2] = grid[4] = count;
    CheckType({x_.dtype(), grid});
    const auto within = [&](int axis) {
      return (Cast(Positions(b_, grid, axis), x_.dtype()) + 0.5) / static_cast<double>(count);
    };
    const Value samples = SampleBins({within(2), within(4)});
    return largest_ ? Reduce(samples, Combine::kMax, {2, 4}, false) : Mean(samples, {2, 4}, false);
  }

  // With a sample for each pixel of a bin: a loop that is as long as the largest box needs.
  Value Adaptive() const {
    constexpr double kMostPerSide = 1 << 11;  // Floats count the samples, exactly.
    const auto side = [&](int axis) {
      return Clamp(Apply(Fn::kCeil, bin_size_[axis]), 0.0, kMostPerSide);
    };
    const Value rows = side(0), columns = side(1), count = rows * columns;
    const Value most = Reduce(count, Combine::kMax, AxesFrom(count, 0), false);
    const Value zero = b_.Literal(x_.dtype(), 0);
    const Values initial = {
        zero, ExpandTo(zero, {SizeAlong(count, 0), bins_[1], 1, bins_[3], 1, SizeAlong(x_, 3)})};
    Region region(b_);
    const Value step = region.Carried(initial[0]), so_far = region.Carried(initial[1]);
    const Value column = Apply(Fn::kRem, step, columns), row = (step - column) / columns;
    const Value sample = SampleBins({(row + 0.5) / rows, (column + 0.5) / columns});
    const Value joined = Apply(largest_ ? Fn::kMax : Fn::kAdd, so_far, sample);
    const Value taken = Select(Equal(step, 0.0), sample, joined), next = step + 1.0;
    const Values stepped = {Less(next, most), next,
                            Select(Unsqueeze(Less(step, count), -1), taken, so_far)};
    Value y = region.Loop(b_.IntLiteral(DType::kBool, 1), initial, stepped)[1];
    if (!largest_) y = y / Unsqueeze(Max(count, 1.0), -1);
    return Squeeze(Squeeze(y, 4), 2);
  }

 private:
  // `within` is how far down and across its bin each sample lies, from 0 to 1.
  Value SampleBins(const Values& within) const {
    std::vector<Taps> axes;
    for (const int axis : {0, 1}) {
      const Value bin = Cast(Positions(b_, bins_, 1 + 2 * axis), x_.dtype());
      const Value at = (bin + within[axis]) * bin_size_[axis] + start_[axis];
      const Value last = LastPixel(x_, axis, x_.dtype());
      axes.push_back(LinearTaps(Clamp(at, 0.0, last)));
      for (Tap& tap : axes.back()) tap.weight = WeightIfWithin(tap.weight, at, -1.0, last + 1.0);
    }
    return Sample(x_, image_, axes, largest_ ? Fn::kMax : Fn::kAdd);
  }

  Builder& b_;
  Value x_;
  bool largest_;
  Shape bins_;  // With one sample each.
  Value image_, start_[2], bin_size_[2];
};

Results DefineRoiAlign(const Call& call) {
  const RoiAlign align(call);
  const int64_t samples = call.Int("sampling_ratio", 0);
  return ChannelsFirst(samples > 0 ? align.Fixed(samples) : align.Adaptive());
}

Results DefineDeformConv(const Call& call) {
  Builder& b = call.b();
  const Value x = call.input(0), weights = call.input(1);
  const ConvLayer layer = ConvLayer::Plain(call, x, weights);
  const Window& window = layer.window;
  const int rank = window.rank();
  const int64_t batch = x.dim(0), parts = call.Int("offset_group", 1);
  Require(parts > 0, "'offset_group' must be positive");
  // Each group of channels that shares its offsets is sampled as an image of its own.
  const Value images =
      ChannelsLast(Reshape(x, JoinShapes({batch * parts, x.dim(1) / parts}, SizesFrom(x, 2))));
  const Shape output = SizesFrom(call.input(2, x.rank()), 2);
  const Shape taps = JoinShapes({batch * parts}, window.size), grid = JoinShapes(taps, output);
  const Value offsets = Reshape(call.input(2), JoinShapes(JoinShapes(taps, {rank}), output));
  std::vector<Taps> axes;
  for (int i = 0; i < rank; ++i) {
    const Value tap = Positions(b, grid, 1 + i) * static_cast<double>(window.dilation[i]) -
                      static_cast<double>(window.pad_before[i]);
    const Value regular = Cast(
        Positions(b, grid, 1 + rank + i) * static_cast<double>(window.stride[i]) + tap, x.dtype());
    const Value at = Pick(offsets, 1 + rank, i) + regular;
    axes.push_back(ZeroOutside(LinearTaps(at), LastPixel(images, i, at.dtype())));
  }
  Value samples = Sample(images, Positions(b, grid, 0), axes);
  if (call.has(4)) samples = samples * Reshape(call.input(4), JoinShapes(grid, {1}));
  const Value columns = Reshape(ChannelsFirst(samples), {batch, layer.groups, -1, Product(output)});
  const Value products = MatMul(Reshape(weights, {layer.groups, -1, columns.dim(2)}), columns);
  const Value y = Reshape(products, JoinShapes({batch, weights.dim(0)}, output));
  return call.has(3) ? y + AlignedAt(call.input(3), y, 1) : y;
}

}  // namespace

Operators SamplingOperators() {
  return {
      {"AffineGrid", 20, DefineAffineGrid},
      {"DeformConv", 19, DefineDeformConv, "Up to 3 spatial axes"},
      {"GridSample", 16, DefineGridSample, "Up to 3 spatial axes"},
      {"RoiAlign", 10, DefineRoiAlign},
      {"com.microsoft.GridSample", 1, DefineGridSample},
  };
}

}  // namespace ingot::onnx_import
