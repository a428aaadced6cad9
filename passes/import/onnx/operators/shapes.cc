// Operators that rearrange elements by rules that are known at compile time.

#include <algorithm>
#include <numeric>

#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

Results DefineReshape(const Call& call) {
  const Value x = call.input(0);
  std::optional<Shape> shape = call.ListFrom("shape", 1, "the shape of a Reshape");
  Require(shape.has_value(), "the shape is required");
  for (int axis = 0; axis < shape->size() && !call.Flag("allowzero"); ++axis) {
    if ((*shape)[axis] == 0) (*shape)[axis] = x.dim(axis);
  }
  return Reshape(x, *shape);
}

Results DefineSqueeze(const Call& call) {
  const Value x = call.input(0);
  const Shape axes = call.ListFrom("axes", 1, "the axes of a Squeeze").value_or(Shape{});
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    Require(x.dim(axis) == 1, "cannot squeeze axis {} of {}", axis, x.type().ToString());
    shape[x.Axis(axis)] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return Reshape(x, shape);
}

Results DefineUnsqueeze(const Call& call) {
  Value x = call.input(0);
  Shape axes = call.ListFrom("axes", 1, "the axes of an Unsqueeze").value_or(Shape{});
  const int64_t rank = x.rank() + static_cast<int64_t>(axes.size());
  for (int64_t& axis : axes) {
    Require(axis >= -rank, "axis {} is out of range", axis);
    if (axis < 0) axis += rank;
  }
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) x = Unsqueeze(x, axis);
  return x;
}

Results DefineTranspose(const Call& call) {
  const Value x = call.input(0);
  const Shape all = AxesFrom(x, 0);
  std::vector<int> order;
  for (const int64_t axis : call.Ints("perm", {all.rbegin(), all.rend()}))
    order.push_back(x.Axis(axis));
  return Transpose(x, order);
}

Results DefineExpand(const Call& call) {
  const Value x = call.input(0);
  return Broadcast(x, BroadcastShapes(x.shape(), call.KnownInts(1, "the shape of an Expand")));
}

Results DefineTileOfOneAxis(const Call& call) {
  const Value x = call.input(0);
  Shape repeats(x.rank(), 1);
  const int axis = x.Axis(call.KnownInt(2, "the axis of a Tile"));
  repeats[axis] = call.KnownInt(1, "the repeats of a Tile");
  return Tile(x, repeats);
}

Results DefineConcat(const Call& call) {
  std::vector<Value> parts = call.inputs();
  // PyTorch lets a vector of no elements join tensors of any rank.
  const auto is_void = [](Value part) { return part.shape() == Shape{0}; };
  if (!std::all_of(parts.begin(), parts.end(), is_void)) std::erase_if(parts, is_void);
  return Concat(parts, call.Int("axis", 1));
}

Results DefineSplit(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.Int("axis", 0), count = call.output_count();
  Shape sizes = call.ListFrom("split", 1, "the sizes of a Split").value_or(Shape{});
  Require(call.Int("num_outputs", count) == count, "'num_outputs' is not the number of outputs");
  if (sizes.empty() && count > 0) {
    sizes.assign(count, CeilDiv(x.dim(axis), count));
    sizes.back() -= sizes[0] * count - x.dim(axis);
  }
  return SplitBySizes(x, axis, sizes);
}

Value SliceAsInPython(Value x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  Require(step != 0, "the step of a Slice cannot be zero");
  const int64_t size = x.dim(axis), last = step > 0 ? size : size - 1;
  if (size == 0) return x;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  const int64_t span = std::max<int64_t>(0, step > 0 ? end - start : start - end);
  return Slice(x, axis, start, CeilDiv(span, std::abs(step)), step);
}

// Element `index` of a vector that was put together from known and unknown parts.
Value ElementOfVector(Value vector, int64_t index) {
  if (!vector.As<op::Concat>()) return Pick(vector, 0, index);
  int part = 0;
  while (index >= vector.operand(part).elements()) index -= vector.operand(part++).elements();
  return Pick(vector.operand(part), 0, index);
}

Results DefineSlice(const Call& call) {
  constexpr std::string_view kPurpose = "the size of a Slice";
  Value x = call.input(0);
  const bool by_attributes = call.Has("starts");
  const Value starts =
      by_attributes ? call.b().Ints(DType::kI64, call.Ints("starts")) : call.input(1, 1);
  const Value ends =
      by_attributes ? call.b().Ints(DType::kI64, call.Ints("ends")) : call.input(2, 1);
  const int64_t count = starts.elements();
  Require(count <= x.rank(), "there are {} starts for {} axes", count, x.rank());
  const Shape axes = call.ListFrom("axes", 3, kPurpose).value_or(AxesFrom(x, 0));
  const Shape steps = call.has(4) ? call.KnownInts(4, kPurpose) : Shape(count, 1);
  Require(ends.elements() == count && axes.size() >= count && steps.size() == count,
          "the starts, ends, axes and steps differ in number");
  for (int64_t i = 0; i < count; ++i) {
    const Value start = ElementOfVector(starts, i), end = ElementOfVector(ends, i);
    const auto distance =
        start.constant() || steps[i] != 1 ? std::nullopt : KnownDistance(starts, ends, i);
    if (distance && *distance > 0 && *distance <= x.dim(axes[i])) {
      const Value first = SignedIndicesInto(x, axes[i], start);
      // A window that leaves the axis, at its end or by counting back from there, is shorter.
      CheckIndices(first, 0, x.dim(axes[i]) - *distance);
      CheckAll(Or(GreaterEqual(start, 0.0), Less(end, 0.0)), Fault::kIndex);
      x = DynamicSlice(x, axes[i], first, *distance);
      continue;
    }
    const Shape bounds = call.With({Stack({start, end}, 0)}).KnownInts(0, kPurpose);
    x = SliceAsInPython(x, axes[i], bounds[0], bounds[1], steps[i]);
  }
  return x;
}

Results DefinePad(const Call& call) {
  constexpr std::string_view kPurpose = "the size of a Pad";
  const Value x = call.input(0);
  const Shape pads =
      call.ListFrom(call.Has("paddings") ? "paddings" : "pads", 1, kPurpose).value_or(Shape{});
  const Shape axes = call.has(3) ? call.KnownInts(3, kPurpose) : AxesFrom(x, 0);
  Require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(),
          axes.size());
  Shape before(x.rank(), 0), after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[x.Axis(axes[i])] = pads[i];
    after[x.Axis(axes[i])] = pads[axes.size() + i];
  }
  const std::string_view mode = call.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "reflect") return PadWithCopies(x, before, after, PadMode::kReflect);
  if (mode == "edge") return PadWithCopies(x, before, after, PadMode::kEdge);
  if (mode == "wrap") return PadWithCopies(x, before, after, PadMode::kWrap);
  if (call.has(2) && call.input(2).elements() > 0)
    return Pad(x, before, after, OnlyElement(call.input(2)));
  return Pad(x, before, after, call.Float("value", 0));
}

Results DefineCenterCropPad(const Call& call) {
  const Value x = call.input(0);
  const Shape sizes = call.KnownInts(1, "the size of a CenterCropPad"),
              axes = call.Ints("axes", AxesFrom(x, 0));
  Require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  Shape before(x.rank(), 0), after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.Axis(axes[i]);
    before[axis] = (sizes[i] - x.dim(axis)) / 2;
    after[axis] = sizes[i] - x.dim(axis) - before[axis];
  }
  return Pad(x, before, after, 0.0);
}

int64_t BlockSize(const Call& call) {
  const int64_t block = call.Int("blocksize");
  Require(block > 0, "the block size must be positive");
  return block;
}

Results DefineDepthToSpace(const Call& call) {
  const Value x = ChannelsLast(call.input(0, 4));
  const int64_t n = x.dim(0), h = x.dim(1), w = x.dim(2), block = BlockSize(call);
  const int64_t channels = x.dim(3) / (block * block);
  const Value spread =
      call.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? Transpose(Reshape(x, {n, h, w, block, block, channels}), {0, 1, 3, 2, 4, 5})
          : Transpose(Reshape(x, {n, h, w, channels, block, block}), {0, 1, 4, 2, 5, 3});
  return ChannelsFirst(Reshape(spread, {n, h * block, w * block, channels}));
}

Results DefineSpaceToDepth(const Call& call) {
  const Value x = ChannelsLast(call.input(0, 4));
  const int64_t block = BlockSize(call), n = x.dim(0), h = x.dim(1) / block, w = x.dim(2) / block;
  const Value split = Reshape(x, {n, h, block, w, block, x.dim(3)});
  const Value blocks = call.Choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? Transpose(split, {0, 1, 3, 2, 4, 5})
                           : Transpose(split, {0, 1, 3, 5, 2, 4});
  return ChannelsFirst(Reshape(blocks, {n, h, w, block * block * x.dim(3)}));
}

}  // namespace

Operators ShapeOperators() {
  return {
      {"CenterCropPad", 18, DefineCenterCropPad},
      {"Concat", 1, DefineConcat},
      {"DepthToSpace", 1, DefineDepthToSpace},
      {"Expand", 8, DefineExpand},
      {"Flatten", 1, [](const Call& c) { return AsMatrix(c.input(0), c.Int("axis", 1)); }},
      {"Identity", 1, [](const Call& c) { return c.item(0); }},
      {"Pad", 1, DefinePad},
      {"Reshape", 1, DefineReshape},
      {"Slice", 1, DefineSlice, "A computed size may need `--max-shape`"},
      {"SpaceToDepth", 1, DefineSpaceToDepth},
      {"Split", 1, DefineSplit},
      {"Squeeze", 1, DefineSqueeze},
      {"Tile", 1, DefineTileOfOneAxis},
      {"Tile", 6,
       [](const Call& c) { return Tile(c.input(0), c.KnownInts(1, "the repeats of a Tile")); }},
      {"Transpose", 1, DefineTranspose},
      {"Unsqueeze", 1, DefineUnsqueeze},
  };
}

}  // namespace ingot::onnx_import
