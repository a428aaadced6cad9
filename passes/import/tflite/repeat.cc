#include "passes/import/tflite/repeat.h"

#include <memory>

namespace ingot::tflite {

Value Captures::operator()(Value outer) {
  if (!outer || &outer.builder() == &inner_) return outer;
  Value& inner = known_[outer.id()];
  if (inner) return inner;
  if (outer.is_stored()) return inner = inner_.Const(*outer.constant());
  // Widened weights are widened inside, where they fuse with their reader or fold.
  constexpr int kLongestRecipe = 8;
  if (outer.constant() && depth_ < kLongestRecipe) {
    const Node node = *outer.producer();
    std::vector<Value> operands;
    ++depth_;
    for (const ValueId id : node.operands) operands.push_back((*this)({&outer.builder(), id}));
    --depth_;
    return inner = inner_.Add(node.op, operands);
  }
  if (outer.constant()) return inner = inner_.Const(*outer.constant());
  arguments_.push_back(outer);
  return inner = inner_.Input(outer.type());
}

std::vector<Value> Repeat(int64_t count, std::vector<Value> carried, const StepFunction& step) {
  Builder& b = carried.at(0).builder();
  const Value zero = b.IntLiteral(DType::kI32, 0);
  if (count <= 1) {
    Captures same(b);
    return count <= 0 ? carried : step(zero, carried, same);
  }
  Builder body(kKeepNarrow);
  body.SetOrigin(b.origin());
  const Value index = body.Input(zero.type());
  std::vector<Value> current;
  for (const Value& value : carried) current.push_back(body.Input(value.type()));
  Captures outer(body);
  std::vector<Value> next = step(index, current, outer);
  next.insert(next.begin(), {Less(index + 1, static_cast<double>(count)), index + 1});

  carried.insert(carried.begin(), {b.IntLiteral(DType::kBool, 1), zero});
  carried.insert(carried.end(), outer.arguments().begin(), outer.arguments().end());
  const std::vector<Value> last =
      b.AddMany(op::Loop{std::make_shared<const Graph>(body.Finish(next))}, carried);
  return {last.begin() + 1, last.end()};
}

}  // namespace ingot::tflite
