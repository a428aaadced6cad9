#include "passes/import/suppression.h"

#include "passes/import/regions.h"

namespace ingot {
namespace {

// The intersection over union of each of boxes[N, 4] with box[1, 4], as a vector.
Value OverlapsWith(Value boxes, Value box) {
  const auto area = [](Value low, Value high) {
    const Value sides = Max(high - low, 0), height = Slice(sides, 1, 0, 1);
    return Squeeze(height * Slice(sides, 1, 1, 1), 1);
  };
  const Value lows = Slice(boxes, 1, 0, 2), highs = Slice(boxes, 1, 2, 2);
  const Value low = Slice(box, 1, 0, 2), high = Slice(box, 1, 2, 2);
  const Value inner_low = Max(lows, low), shared = area(inner_low, Min(highs, high));
  const Value areas = area(lows, highs);
  const Value ratio = shared / (areas + area(low, high) - shared);
  return Select(Greater(shared, 0), ratio, 0);
}

}  // namespace

Value BoxesOfCorners(Value corners) {
  const Value first = Slice(corners, -1, 0, 2), second = Slice(corners, -1, 2, 2);
  return Concat({Min(first, second), Max(first, second)}, -1);
}

Choices Suppress(Value boxes, Value scores, const Suppression& rule) {
  Builder& b = boxes.builder();
  const int64_t classes = scores.dim(0), count = scores.dim(1);
  const auto choose = [&](Value step, const Values& carried) -> Values {
    const Value flat = Reshape(carried[0], {-1});
    const Value best = b.Add(op::TopK{0, 1}, {flat}), score = Gather(flat, best, 0);
    const Value label = best / count, box = Apply(Fn::kRem, best, count);
    const Value taken = Gather(carried[3], label, 0) + 1;
    const Value overlaps = OverlapsWith(boxes, Gather(boxes, box, 0));
    const Value row = rule.rescore(Gather(carried[0], label, 0), overlaps);
    const Value chosen = Equal(Iota(b, count), box);
    const Value spent = Or(chosen, GreaterEqual(taken, rule.most_per_class));
    return {DynamicUpdate(carried[0], 0, label, Select(spent, kDropped, row)),
            DynamicUpdate(carried[1], 0, step, best), DynamicUpdate(carried[2], 0, step, score),
            DynamicUpdate(carried[3], 0, label, taken), Greater(score, kDropped)};
  };
  Values last = {scores, Full(b, {DType::kI32, {rule.most}}, 0),
                 Full(b, {DType::kF32, {rule.most}}, kDropped),
                 Full(b, {DType::kI32, {classes}}, 0)};
  if (rule.most > 0) last = RepeatWhile(b.IntLiteral(DType::kI32, rule.most), last, choose);
  Choices choices{.valid = Greater(last[2], kDropped)};
  choices.box = choices.Masked(Apply(Fn::kRem, last[1], count));
  choices.label = choices.Masked(last[1] / count);
  choices.score = choices.Masked(last[2]);
  return choices;
}

}  // namespace ingot
