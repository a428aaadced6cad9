// Operators whose data decides how much they give.

#include "passes/import/onnx/operators/common.h"
#include "passes/import/regions.h"
#include "passes/import/suppression.h"

namespace ingot::onnx_import {
namespace {

Results DefineNonZero(const Call& call) {
  return Transpose(CoordinatesOfTrue(Cast(call.input(0), DType::kBool)), {1, 0});
}

Results DefineCompress(const Call& call) {
  const Value x = call.Has("axis") ? call.input(0) : ReshapeTo(call.input(0), {-1});
  const Value places = PlacesOfTrue(Cast(call.input(1, 1), DType::kBool));
  return CheckedGather(x, places, call.Int("axis", 0));
}

Results DefineUnique(const Call& call) {
  const Value x = call.Has("axis") ? call.input(0) : ReshapeTo(call.input(0), {-1});
  const int64_t axis = call.Int("axis", 0);
  const Distinct found = FindDistinct(MoveAxis(x, axis, 0), call.Flag("sorted", true));
  return {Gather(x, found.firsts, axis), Cast(found.firsts, DType::kI64),
          Cast(found.which, DType::kI64), Cast(found.counts, DType::kI64)};
}

Value BoxesOfCentres(Value boxes) {
  const Value centres = Slice(boxes, -1, 0, 2), halves = Slice(boxes, -1, 2, 2) / 2.0;
  const Value low = centres - halves;
  return Concat({low, centres + halves}, -1);
}

// Gives rows of (image, class, box).
Results DefineNonMaxSuppression(const Call& call) {
  Builder& b = call.b();
  Value boxes = call.input(0, 3), scores = call.input(1, 3);
  Require(boxes.dim(2) == 4, "a box has four numbers");
  Agree({{&boxes, 0}, {&scores, 0}}, Fixed::kIsTheSize);
  Agree({{&boxes, 1}, {&scores, 2}}, Fixed::kIsTheSize);
  Require(boxes.dim(0) == scores.dim(0) && boxes.dim(1) == scores.dim(2),
          "there must be a score for each box");
  boxes = Whole(call.Flag("center_point_box") ? BoxesOfCentres(boxes) : BoxesOfCorners(boxes));
  const Value iou = call.has(3) ? OnlyElement(call.input(3)) : b.Literal(DType::kF32, 0);
  const Value least = call.has(4) ? OnlyElement(call.input(4)) : b.Literal(DType::kF32, kDropped);
  const Size wanted = (call.has(2) ? Size::Of(call.input(2)) : 0).AtLeast(0).AtMost(boxes.dim(1));
  const int64_t classes = scores.dim(1), lists = scores.dim(0) * classes, most = wanted.most();
  if (most * lists == 0) return Full(b, {DType::kI64, {0, 3}}, 0);

  const Value candidates =
      Reshape(Filled(Select(Greater(scores, least), scores, kDropped), kDropped), {lists, -1});
  const Suppression rule{most, most, [&](Value row, Value overlaps) {
                           return Select(Greater(overlaps, iou), kDropped, row);
                         }};
  const auto choose = [&](Value list, const Values& chosen) -> Values {
    const Value own = Gather(boxes, list / static_cast<double>(classes), 0);
    const Choices choices = Suppress(own, Unsqueeze(Gather(candidates, list, 0), 0), rule);
    const Value kept = And(choices.valid, Less(Iota(b, most), wanted.As(DType::kI32, b)));
    return {DynamicUpdate(chosen[0], 0, list, Unsqueeze(Select(kept, choices.box, -1.0), 0))};
  };
  const Value chosen =
      Reshape(Repeat(b, lists, {Full(b, {DType::kI32, {lists, most}}, 0)}, choose)[0], {-1});
  const Value places = PlacesOfTrue(GreaterEqual(chosen, 0.0));
  const Value list = places / static_cast<double>(most),
              image = list / static_cast<double>(classes);
  const Value label = Apply(Fn::kRem, list, static_cast<double>(classes));
  return Cast(Stack({image, label, Gather(chosen, places, 0)}, 1), DType::kI64);
}

}  // namespace

Operators SelectionOperators() {
  return {
      {"Compress", 9, DefineCompress},
      {"NonMaxSuppression", 10, DefineNonMaxSuppression},
      {"NonZero", 9, DefineNonZero},
      {"Unique", 11, DefineUnique, "Its time grows with the square of the size"},
  };
}

}  // namespace ingot::onnx_import
