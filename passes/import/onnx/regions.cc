#include "passes/import/onnx/regions.h"

#include <map>
#include <set>

namespace ingot::onnx_import {
namespace {

// Up to here, a loop's copies and counter would cost more code than its steps.
constexpr int64_t kMostUnrolledSteps = 2;

// A value about which nothing is known. It never reaches a finished graph: Outline replaces it.
Value Placeholder(Builder& b, TensorType type) {
  return b.Add(op::Call{.results = {std::move(type)}}, {});
}

// Copies a part of a builder's graph into closed graphs that all take the same inputs.
class Outline {
 public:
  // Nodes before `start` stay outside. If `hoist`, so do those that no parameter affects.
  Outline(Builder& b, ValueId start, const Values& parameters, const Values& results, bool hoist)
      : b_(b), inputs_(parameters) {
    for (const Value parameter : parameters) parameters_.insert(parameter.id());
    std::set<ValueId> varying = parameters_;
    for (const ValueId id : Reach(start, results)) {
      const Node* node = Value(&b, id).producer();
      bool varies = node != nullptr && (IsControl(node->op) || !hoist);
      for (size_t i = 0; node != nullptr && i < node->operands.size(); ++i) {
        varies = varies || varying.contains(node->operands[i]);
      }
      if (varies) varying.insert(id);
      // Constants are remade inside, where they stay known.
      if (varies || Value(&b, id).constant()) inside_.insert(id);
    }
    std::set<ValueId> captured = parameters_;
    const auto capture = [&](ValueId id) {
      if (!inside_.contains(id) && captured.insert(id).second) inputs_.emplace_back(&b, id);
    };
    for (const ValueId id : inside_) {
      if (const Node* node = Value(&b, id).producer()) {
        for (const ValueId operand : node->operands) capture(operand);
      }
    }
    for (const Value result : results) capture(result.id());
  }

  // The parameters, then the values from outside.
  const Values& inputs() const { return inputs_; }

  // Without `results`, a graph that aborts in place of giving values like `others`.
  GraphPtr Build(const Values* results, const Values& others = {}) const {
    Builder inner;
    std::map<ValueId, Value> copies;
    for (const Value input : inputs_) copies[input.id()] = inner.Input(input.type());
    Values outputs;
    if (results == nullptr) {
      op::Abort abort;
      for (const Value other : others) abort.results.push_back(other.type());
      inner.SetOrigin(b_.origin());
      outputs = inner.AddMany(abort, {});
    } else {
      for (const ValueId id : inside_) {
        if (!copies.contains(id)) Copy(Value(&b_, id), inner, copies);
      }
      for (const Value result : *results) outputs.push_back(copies.at(result.id()));
    }
    return std::make_shared<const Graph>(inner.Finish(outputs));
  }

 private:
  std::set<ValueId> Reach(ValueId start, Values pending) const {
    std::set<ValueId> reached;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      const bool outside =
          (value.id() < start && !value.constant()) || parameters_.contains(value.id());
      if (outside || !reached.insert(value.id()).second || value.producer() == nullptr) continue;
      for (const ValueId operand : value.producer()->operands) pending.emplace_back(&b_, operand);
    }
    return reached;
  }

  static void Copy(Value value, Builder& inner, std::map<ValueId, Value>& copies) {
    const Node* node = value.producer();
    if (node == nullptr) {
      copies[value.id()] = inner.Const(*value.constant());
      return;
    }
    Values operands;
    for (const ValueId operand : node->operands) operands.push_back(copies.at(operand));
    inner.SetOrigin(node->origin);
    const Values results = inner.AddMany(node->op, operands);
    for (size_t i = 0; i < results.size(); ++i) copies[node->results[i]] = results[i];
  }

  Builder& b_;
  Values inputs_;
  std::set<ValueId> parameters_, inside_;
};

Values Joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Region::Region(Builder& b) : b_(b), start_(Placeholder(b, {}).id()) {}

Values Region::Branch(Value condition, const Values* if_true, const Values* if_false) const {
  const Values results = Joined(if_true ? *if_true : Values(), if_false ? *if_false : Values());
  const Outline outline(b_, start_, {}, results, /*hoist=*/false);
  return b_.AddMany(op::If{outline.Build(if_true, results), outline.Build(if_false, results)},
                    Joined({condition}, outline.inputs()));
}

Value Region::Carried(Value like) { return carried_.emplace_back(Placeholder(b_, like.type())); }

Values Region::Loop(Value go, const Values& initial, const Values& next) const {
  const Outline outline(b_, start_, carried_, next, /*hoist=*/true);
  const Values fixed(outline.inputs().begin() + carried_.size(), outline.inputs().end());
  return b_.AddMany(op::Loop{outline.Build(&next)}, Joined(Joined({go}, initial), fixed));
}

Values Repeat(Builder& b, int64_t count, Values initial, const Step& step) {
  if (count <= kMostUnrolledSteps) {
    for (int64_t i = 0; i < count; ++i) initial = step(b.IntLiteral(DType::kI32, i), initial);
    return initial;
  }
  const Value zero = b.IntLiteral(DType::kI32, 0);
  Region region(b);
  const Value counter = region.Carried(zero);
  Values carried;
  for (const Value value : initial) carried.push_back(region.Carried(value));
  const Values stepped = step(counter, carried);
  const Value next = counter + 1.0;
  const Value go = Less(next, b.IntLiteral(DType::kI32, count));
  const Values last = region.Loop(b.IntLiteral(DType::kBool, 1), Joined({zero}, initial),
                                  Joined({go, next}, stepped));
  return {last.begin() + 1, last.end()};
}

}  // namespace ingot::onnx_import
