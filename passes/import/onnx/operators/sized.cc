// The operators that take or give sizes, for when those are decided at run time.

#include <algorithm>
#include <cmath>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/import/onnx/varying.h"

namespace ingot::onnx_import {
namespace {

Sizes BoundedResult(const Call& call, Sizes sizes) {
  return call.scope().session().context.Bounded(call.node().outputs.at(0), std::move(sizes),
                                                call.b());
}

// A list that began as the attribute `name` and became input `index`. Empty if there is neither.
Sizes SizesFromEither(const Call& call, std::string_view name, int index) {
  if (call.has(index)) return SizesIn(call.input(index));
  const Shape list = call.Ints(name, {});
  return {list.begin(), list.end()};
}

Results SizedShape(const Operator&, const Call& call) {
  const Sizes sizes = SizesOfAxes(call.input(0));
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = bound(call.Int("start", 0)),
                end = std::max(start, bound(call.Int("end", rank)));
  return VectorOf(call.b(), {sizes.begin() + start, sizes.begin() + end});
}

Results SizedSize(const Operator&, const Call& call) {
  return Volume(SizesOfAxes(call.input(0))).value(call.b());
}

Results SizedReshape(const Operator&, const Call& call) {
  const Value x = call.input(0);
  Sizes sizes = SizesFromEither(call, "shape", 1);
  for (int axis = 0; axis < sizes.size() && !call.Flag("allowzero"); ++axis) {
    if (sizes[axis] == 0) sizes[axis] = SizeAlong(x, axis);
  }
  return ReshapeTo(x, BoundedResult(call, sizes));
}

Results SizedFlatten(const Operator&, const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 1) == x.rank() ? x.rank() : x.Axis(call.Int("axis", 1));
  const Sizes sizes = SizesOfAxes(x);
  return ReshapeTo(x,
                   {Volume(std::span(sizes).first(axis)), Volume(std::span(sizes).subspan(axis))});
}

Results SizedSqueeze(const Operator& row, const Call& call) {
  const Value x = call.input(0);
  const Shape axes = call.ListFrom("axes", 1, "the axes of a Squeeze").value_or(Shape{});
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = SizeAlong(x, axis);
    if (axes.empty() && x.varies(axis) && size.least() <= 1) RefuseSizes("Squeeze without axes", x);
    if (std::ranges::none_of(axes, [&](int64_t named) { return x.Axis(named) == axis; })) {
      sizes.push_back(size);
    } else {
      CheckEqual(size, 1, call.b());
    }
  }
  return axes.empty() ? row.define(call) : ReshapeTo(x, sizes);
}

Results SizedExpand(const Operator&, const Call& call) {
  return ExpandTo(call.input(0), BoundedResult(call, SizesIn(call.input(1))));
}

Results SizedConstantOfShape(const Operator&, const Call& call) {
  Item fill = call.Has("value") ? call.TensorAttribute("value") : call.b().Literal(DType::kF32, 0);
  fill.value = ExpandTo(OnlyElement(fill.value), BoundedResult(call, SizesIn(call.input(0))));
  return fill;
}

Results SizedTile(const Operator&, const Call& call) {
  if (call.has(2)) RefuseSizes("Tile before opset 6", call.input(0));
  return TileBy(call.input(0), BoundedResult(call, SizesIn(call.input(1))));
}

Results SizedRange(const Operator&, const Call& call) {
  return RangeBetween(call.scope().session().context, call.node().outputs.at(0), call.input(0),
                      call.input(1), call.input(2));
}

Results SizedSlice(const Operator&, const Call& call) {
  Value x = call.input(0);
  const Sizes starts = SizesFromEither(call, "starts", 1), ends = SizesFromEither(call, "ends", 2);
  const Shape axes = call.ListFrom("axes", 3, "the axes of a Slice").value_or(AxesFrom(x, 0));
  const Shape steps =
      call.has(4) ? call.KnownInts(4, "the steps of a Slice") : Shape(starts.size(), 1);
  Require(
      ends.size() == starts.size() && axes.size() >= starts.size() && steps.size() == starts.size(),
      "the starts, ends, axes and steps differ in number");
  for (size_t i = 0; i < starts.size(); ++i)
    x = SliceBetween(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Results SizedSplit(const Operator&, const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 0), count = call.Int("num_outputs", call.output_count());
  const Size whole = SizeAlong(x, axis);
  Sizes sizes = SizesFromEither(call, "split", 1);
  if (sizes.empty() && count == call.output_count()) {
    sizes.assign(count, whole.CeilOver(count));
    sizes.back() = whole - sizes[0] * (count - 1);
  }
  Results parts;
  Size start = 0;
  for (const Size& size : sizes) {
    CheckAtMost(0, size, Fault::kShape, call.b());
    parts.emplace_back(SliceOf(x, axis, start, size));
    start = start + size;
  }
  CheckEqual(start, whole, call.b());
  return parts;
}

Results SizedPad(const Operator&, const Call& call) {
  Value x = call.input(0);
  const Sizes pads = SizesFromEither(call, call.Has("paddings") ? "paddings" : "pads", 1);
  const Shape axes = call.has(3) ? call.KnownInts(3, "the axes of a Pad") : AxesFrom(x, 0);
  Require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(),
          axes.size());
  const std::string_view name = call.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  std::optional<PadMode> mode;
  if (name != "constant")
    mode = name == "reflect" ? PadMode::kReflect : name == "edge" ? PadMode::kEdge : PadMode::kWrap;
  const Value fill = call.has(2) && call.input(2).elements() > 0
                         ? OnlyElement(call.input(2))
                         : call.b().Literal(x.dtype(), call.Float("value", 0));
  // Fixed amounts stay one node, which a convolution can absorb.
  Shape before(x.rank(), 0), after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.Axis(axes[i]);
    if (!mode && pads[i].known() && pads[axes.size() + i].known()) {
      before[axis] = pads[i].known().value();
      after[axis] = pads[axes.size() + i].known().value();
      continue;
    }
    Sizes sizes = SizesOfAxes(x);
    const Size unpadded = sizes[axis];
    sizes[axis] = pads[i] + unpadded + pads[axes.size() + i];
    const Size padded = BoundedResult(call, sizes)[axis];
    x = PadBy(x, axis, pads[i], padded - unpadded - pads[i], fill, mode);
  }
  return Pad(x, before, after, fill);
}

Results SizedTopK(const Operator&, const Call& call) {
  const Value x = call.input(0);
  const int axis = x.Axis(call.Int("axis", -1));
  const Size k = call.has(1) ? Size::Of(call.input(1)) : call.Int("k");
  const Value index = PositionsOfBest(x, axis, k, call.Flag("largest", true));
  return {GatherElements(x, index, axis), Cast(index, DType::kI64)};
}

// Where the output positions lie in the input. The arithmetic is float32, as in ONNX Runtime.
Value ResizeSources(std::string_view rule, Value at, Value scale, Value input, Value output) {
  if (rule == "asymmetric") return at / scale;
  if (rule == "align_corners") return at * (input - 1.0) / Max(output - 1.0, 1.0);
  const Value half_pixel = (at + 0.5) / scale - 0.5;
  return rule == "half_pixel" ? half_pixel : Select(Greater(output, 1.0), half_pixel, 0.0);
}

Value RoundedSources(Value sources, std::string_view rounding) {
  if (rounding == "round_prefer_floor") return Apply(Fn::kCeil, sources - 0.5);
  if (rounding == "round_prefer_ceil") return Apply(Fn::kFloor, sources + 0.5);
  return Apply(rounding == "ceil" ? Fn::kCeil : Fn::kFloor, sources);
}

Results SizedResize(const Operator&, const Call& call) {
  Builder& b = call.b();
  Value x = call.input(0);
  const bool is_old = call.opset() < 11, by_sizes = call.has(3) && call.input(3).elements() > 0;
  const std::string mode = call.String("mode", "nearest");
  const std::string rule =
      is_old ? "asymmetric" : call.String("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = is_old ? "floor" : call.String("nearest_mode", "round_prefer_floor");
  if ((mode != "nearest" && !IsFloat(x.dtype())) || call.Flag("antialias") ||
      call.Flag("exclude_outside") ||
      call.String("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      !(rule == "asymmetric" || rule == "align_corners" || rule.ends_with("half_pixel"))) {
    RefuseSizes("this form of Resize", x);
  }
  const Shape axes = call.Ints("axes", AxesFrom(x, 0));
  std::vector<double> scales = call.Floats("scales");
  if (!by_sizes && scales.empty())
    scales = call.Known(call.input(is_old ? 1 : 2), "the scales of a Resize").ToDoubles();
  Sizes sizes = SizesOfAxes(x);
  Require((by_sizes ? call.input(3).elements() : std::ssize(scales)) == std::ssize(axes),
          "there must be one size or scale for each axis");
  for (int i = 0; i < axes.size(); ++i) {
    Size& size = sizes[x.Axis(axes[i])];
    if (by_sizes) {
      size = Size::Of(call.input(3), i);
      continue;
    }
    Require(scales[i] > 0 && scales[i] <= 1 << 16 && (scales[i] >= 1 || !is_old),
            "a scale is out of range");
    const Value exact = size.As(DType::kF32, b) * scales[i];
    const auto most = static_cast<int64_t>(std::ceil(static_cast<double>(size.most()) * scales[i]));
    size = Size::Of(Cast(exact, DType::kI64)).AtLeast(0).AtMost(most);
  }
  sizes = BoundedResult(call, sizes);
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = x.Axis(axes[i]);
    const Size from = SizeAlong(x, axis), &to = sizes[axis];
    if (from == to && (by_sizes || scales[i] == 1)) continue;
    const int64_t factor = to.Over(from).value_or(0).known().value_or(0);
    const bool repeats = rule == "asymmetric"
                             ? rounding == "floor"
                             : rule != "align_corners" && rounding.starts_with("round");
    if (mode == "nearest" && repeats && factor > 0 &&
        (by_sizes || scales[i] == static_cast<double>(factor))) {
      Sizes spread(x.rank() + 1, 1), repeated = SizesOfAxes(x);
      spread[axis + 1] = factor;
      repeated[axis] = to;
      x = ReshapeTo(ExpandTo(Unsqueeze(x, axis + 1), spread), repeated);
      continue;
    }
    const Value input = from.As(DType::kF32, b), output = to.As(DType::kF32, b);
    const Value scale = by_sizes ? output / input : b.Literal(DType::kF32, scales[i]);
    const Value sources =
        ResizeSources(rule, Cast(IotaOf(b, to), DType::kF32), scale, input, output);
    x = mode == "nearest" ? SampledAt(x, axis, RoundedSources(sources, rounding))
        : mode == "cubic"
            ? SampledBy(x, axis, CubicTaps(sources, call.Float("cubic_coeff_a", -0.75)))
            : SampledBy(x, axis, LinearTaps(sources));
  }
  return x;
}

}  // namespace

SizedDefinition FindSizedDefinition(std::string_view name) {
  static const std::map<std::string_view, SizedDefinition> kDefinitions = {
      {"ConstantOfShape", SizedConstantOfShape},
      {"Expand", SizedExpand},
      {"Flatten", SizedFlatten},
      {"Pad", SizedPad},
      {"Range", SizedRange},
      {"Reshape", SizedReshape},
      {"Resize", SizedResize},
      {"Shape", SizedShape},
      {"Size", SizedSize},
      {"Slice", SizedSlice},
      {"Split", SizedSplit},
      {"Squeeze", SizedSqueeze},
      {"Tile", SizedTile},
      {"TopK", SizedTopK},
      {"Upsample", SizedResize},
  };
  const auto found = kDefinitions.find(name);
  return found == kDefinitions.end() ? nullptr : found->second;
}

}  // namespace ingot::onnx_import
