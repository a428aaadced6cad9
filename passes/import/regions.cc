#include "passes/import/regions.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include "passes/ir/varying.h"
#include "support/diagnostic.h"

namespace ingot {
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
    for (const Value input : Values(inputs_)) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (input.varies(axis) && captured.insert(input.extent(axis).id()).second)
          inputs_.push_back(input.extent(axis));
      }
    }
  }

  // The parameters, then the values from outside.
  const Values& inputs() const { return inputs_; }

  GraphPtr Build(const Values& results, const Values& checks) const {
    Builder inner(b_.policy());
    std::map<ValueId, Value> copies;
    for (const Value input : inputs_) copies[input.id()] = inner.Input(input.type());
    for (const Value input : inputs_) {
      Value& copy = copies[input.id()];
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (input.varies(axis))
          copy = inner.Add(op::Vary{axis}, {copy, copies[input.extent(axis).id()]});
      }
    }
    for (const ValueId id : inside_) {
      const Value value(&b_, id);
      const bool foreign = value.As<op::Check>() && std::ranges::count(checks, value) == 0;
      if (!foreign && !copies.contains(id)) Copy(value, inner, copies);
    }
    Values outputs;
    for (const Value result : results) outputs.push_back(copies.at(result.id()));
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

Region::~Region() { Close(); }

Values Region::Close() { return std::exchange(open_, false) ? b_.TakeChecks(start_) : Values(); }

void Region::Otherwise() { true_checks_ = b_.TakeChecks(start_); }

Values Region::Branch(Value condition, const Values* if_true, const Values* if_false) {
  Values checks[] = {true_checks_, b_.TakeChecks(start_)}, arms[2];
  Values results = if_true ? *if_true : *if_false;
  std::vector<size_t> differing;
  for (size_t i = 0; i < results.size(); ++i) {
    if (if_true && if_false && results[i] == if_false->at(i) && results[i].id() < start_) continue;
    differing.push_back(i);
    arms[0].push_back(if_true ? (*if_true)[i] : Full(b_, results[i].type(), 0));
    arms[1].push_back(if_false ? (*if_false)[i] : Full(b_, results[i].type(), 0));
  }
  // A size that the branch decides is one more of its results.
  struct DecidedSize {
    size_t result;
    int axis;
    Size yes, no;
    bool is_decided;
  };
  std::vector<DecidedSize> sizes;
  for (size_t i = 0; i < differing.size(); ++i) {
    const Value yes = if_true ? arms[0][i] : arms[1][i], no = if_false ? arms[1][i] : yes;
    if (yes.rank() != no.rank()) Fail(code::kInvalidModel, "the branches give different ranks");
    for (int axis = 0; axis < yes.rank(); ++axis) {
      const Size both[] = {SizeAlong(yes, axis), SizeAlong(no, axis)};
      const int64_t room = std::max({yes.dim(axis), no.dim(axis), int64_t{2}});
      if (both[0] == both[1] && both[0].known()) continue;
      const bool is_decided = both[0] != both[1] || yes.extent(axis).id() >= start_;
      sizes.push_back({differing[i], axis, both[0], both[1], is_decided});
      for (const int arm : {0, 1}) {
        Value& x = arms[arm][i];
        if (x.dim(axis) != room) x = Limited(x, axis, room);
        if (is_decided) arms[arm].push_back(both[arm].value(b_));
      }
    }
  }
  if (!if_true || !if_false) b_.Add(op::Check{Fault::kBranch}, {b_.IntLiteral(DType::kBool, 0)});
  const Values refusal = Close();
  if (!if_true || !if_false) checks[if_true ? 1 : 0] = refusal;

  const Outline outline(b_, start_, {},
                        Joined(Joined(arms[0], arms[1]), Joined(checks[0], checks[1])),
                        /*hoist=*/false);
  const Values chosen =
      b_.AddMany(op::If{outline.Build(arms[0], checks[0]), outline.Build(arms[1], checks[1])},
                 Joined({condition}, outline.inputs()));
  auto next = chosen.begin();
  for (const size_t i : differing) results[i] = *next++;
  for (const auto& [i, axis, yes, no, is_decided] : sizes) {
    const int64_t least = std::max<int64_t>(std::min(yes.least(), no.least()), 0);
    const Size size =
        is_decided ? Size::Of(*next++).AtLeast(least).AtMost(results[i].dim(axis)) : yes;
    results[i] = Limited(results[i], axis, size);
  }
  return results;
}

Value Region::Carried(Value like) {
  placeholders_.push_back(Placeholder(b_, like.type()));
  return carried_.emplace_back(Limited(placeholders_.back(), SizesOfAxes(like)));
}

bool Region::IsInvariant(Value x) const {
  std::set<ValueId> seen;
  for (Values pending = {x}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (std::ranges::count(placeholders_, value) > 0) return false;
    if (value.id() < start_ || !value.producer() || !seen.insert(value.id()).second) continue;
    for (const ValueId operand : value.producer()->operands) pending.emplace_back(&b_, operand);
  }
  return true;
}

Values Region::Loop(Value go, const Values& initial, const Values& next) {
  // What a round hands on as it is need not be carried. The IR wants those that change first.
  std::vector<size_t> order(carried_.size());
  std::iota(order.begin(), order.end(), 0);
  const auto changes = [&](size_t i) { return next[i + 1] != carried_[i]; };
  std::stable_partition(order.begin(), order.end(), changes);
  Values parameters, arguments = {go}, given = {next[0]};
  for (const size_t i : order) {
    if (SizesOfAxes(next[i + 1]) != SizesOfAxes(carried_[i])) {
      Fail(code::kDynamicShape, "a value of the loop starts as {} and becomes {}",
           DescribeSizes(carried_[i]), DescribeSizes(next[i + 1]));
    }
    parameters.push_back(placeholders_[i]);
    arguments.push_back(initial[i]);
    if (changes(i)) given.push_back(next[i + 1]);
  }
  const Values checks = Close();
  const Outline outline(b_, start_, parameters, Joined(given, checks), /*hoist=*/true);
  arguments.insert(arguments.end(), outline.inputs().begin() + std::ssize(parameters),
                   outline.inputs().end());
  const Values last = b_.AddMany(op::Loop{outline.Build(given, checks)}, arguments);
  Values results = initial;
  for (size_t i = 0; i < last.size(); ++i)
    results[order[i]] = Limited(last[i], SizesOfAxes(initial[order[i]]));
  return results;
}

Values RepeatWhile(Value count, const Values& initial, const StepFunction& step) {
  const Value zero = count.builder().IntLiteral(DType::kI32, 0), start = Less(zero, count);
  Region region(count.builder());
  const Value counter = region.Carried(zero);
  Values carried;
  for (const Value value : initial) carried.push_back(region.Carried(value));
  Values stepped = step(counter, carried);
  const Value next = counter + 1.0;
  Value go = Less(next, count);
  if (stepped.size() > initial.size()) go = And(go, Reshape(stepped.back(), {}));
  stepped.resize(initial.size());
  const Values last = region.Loop(start, Joined({zero}, initial), Joined({go, next}, stepped));
  return {last.begin() + 1, last.end()};
}

Values Repeat(Builder& b, const Size& count, Values initial, const StepFunction& step) {
  if (!count.known() || count.most() > kMostUnrolledSteps)
    return RepeatWhile(count.As(DType::kI32, b), initial, step);
  for (int64_t i = 0; i < count.most(); ++i) initial = step(b.IntLiteral(DType::kI32, i), initial);
  return initial;
}

}  // namespace ingot
