// Operators that read an image at positions computed at run time.

#include <algorithm>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/operators/convolution.h"

namespace ingot::onnx_import {
namespace {

constexpr int kMostSampledAxes = 3;

// A pixel along one axis, as a whole float, and its share of the result.
struct Tap {
  Value position, weight;
};
using Taps = std::vector<Tap>;

Taps LinearTaps(Value at) {
  const Value below = Apply(Fn::kFloor, at), fraction = at - below;
  return {{below, 1.0 - fraction}, {below + 1.0, fraction}};
}

Taps CubicTaps(Value at) {
  constexpr double kA = -0.75;
  const auto near = [](Value d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1.0; };
  const auto far = [](Value d) { return ((d - 5.0) * d + 8.0) * d * kA - 4 * kA; };
  const Value below = Apply(Fn::kFloor, at), t = at - below;
  return {{below - 1.0, far(t + 1.0)},
          {below, near(t)},
          {below + 1.0, near(1.0 - t)},
          {below + 2.0, far(2.0 - t)}};
}

Value WeightIfWithin(Value weight, Value at, double low, double high) {
  const Value above = GreaterEqual(at, low);
  return Select(And(above, LessEqual(at, high)), weight, 0.0);
}

Taps ZeroOutside(Taps taps, int64_t size) {
  for (Tap& tap : taps)
    tap.weight = WeightIfWithin(tap.weight, tap.position, 0, static_cast<double>(size - 1));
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
        const Value index = Cast(Clamp(tap.position, 0.0, size - 1), DType::kI32);
        extended.push_back(
            {pixel.position * size + index, axis == 0 ? tap.weight : pixel.weight * tap.weight});
      }
    }
    pixels = std::move(extended);
  }
  Value result;
  for (const Tap& pixel : pixels) {
    const Value weight = Unsqueeze(Cast(pixel.weight, x.dtype()), -1);
    const Value term = Gather(AsMatrix(x, -1), pixel.position, 0) * weight;
    result = result ? Apply(fn, result, term) : term;
  }
  return result;
}

// Mirrors about the centres of the outermost pixels if `corners`, and otherwise about their edges.
Value Mirrored(Value position, int64_t size, bool corners) {
  const double edge = corners ? 0 : 0.5, span = static_cast<double>(size - 1) + 2 * edge;
  if (span == 0) return position;
  const Value phase = Apply(Fn::kRem, Abs(position + edge), 2 * span);
  return Min(phase, 2 * span - phase) - edge;
}

Results DefineGridSample(const Call& call) {
  const Value x = ChannelsLast(call.input(0)), grid = call.input(1, x.rank());
  const int rank = x.rank() - 2;
  Require(rank > 0 && grid.dim(-1) == rank, "the grid needs one coordinate per spatial axis");
  const std::string_view mode =
      call.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = call.Flag("align_corners");
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = x.dim(axis + 1);
    const Value unit = Pick(grid, -1, rank - 1 - axis) + 1.0;
    const Value at = corners ? unit * (static_cast<double>(size - 1) / 2)
                             : unit * (static_cast<double>(size) / 2) - 0.5;
    Taps taps = mode == "nearest"
                    ? Taps{{Apply(Fn::kRoundEven, at), call.b().Literal(at.dtype(), 1)}}
                : mode.ends_with("cubic") ? CubicTaps(at)
                                          : LinearTaps(at);
    for (Tap& tap : taps) {
      if (padding == "reflection") tap.position = Mirrored(tap.position, size, corners);
    }
    axes.push_back(padding == "zeros" ? ZeroOutside(taps, size) : taps);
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

Results DefineRoiAlign(const Call& call) {
  const Value x = ChannelsLast(call.input(0, 4)),
              boxes = call.input(1, 2) * call.Float("spatial_scale", 1);
  const int64_t samples = call.Int("sampling_ratio", 0);
  if (samples <= 0) {
    Unsupported("RoiAlign with a sampling ratio of 0 takes as many samples as each box needs",
                "export the model with a positive sampling_ratio");
  }
  const bool half_pixel =
      call.opset() >= 16 && call.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Shape grid = {boxes.dim(0), call.Int("output_height", 1), samples,
                      call.Int("output_width", 1), samples};
  CheckType({x.dtype(), grid});
  std::vector<Taps> axes;
  for (int axis = 0; axis < 2; ++axis) {
    const auto edge = [&](int column) {
      return Reshape(Pick(boxes, 1, column - axis), {grid[0], 1, 1, 1, 1});
    };
    const Value start = edge(1), extent = edge(3) - start;
    const Value bin =
        (half_pixel ? extent : Max(extent, 1.0)) / static_cast<double>(grid[1 + 2 * axis]);
    const Value within = (Cast(Positions(call.b(), grid, 2 + 2 * axis), x.dtype()) + 0.5) /
                         static_cast<double>(samples);
    const Value at = (Cast(Positions(call.b(), grid, 1 + 2 * axis), x.dtype()) + within) * bin +
                     start - (half_pixel ? 0.5 : 0.0);
    const auto size = static_cast<double>(x.dim(axis + 1));
    axes.push_back(LinearTaps(Clamp(at, 0.0, size - 1)));
    for (Tap& tap : axes.back()) tap.weight = WeightIfWithin(tap.weight, at, -1, size);
  }
  const Value image = Reshape(Cast(call.input(2), DType::kI32), {grid[0], 1, 1, 1, 1});
  if (call.Choice("mode", {"avg", "max"}) == "avg")
    return ChannelsFirst(Mean(Sample(x, image, axes), {2, 4}, false));
  return ChannelsFirst(Reduce(Sample(x, image, axes, Fn::kMax), Combine::kMax, {2, 4}, false));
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
    axes.push_back(ZeroOutside(LinearTaps(Pick(offsets, 1 + rank, i) + regular), x.dim(2 + i)));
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
      {"RoiAlign", 10, DefineRoiAlign, "`sampling_ratio` must be positive"},
  };
}

}  // namespace ingot::onnx_import
