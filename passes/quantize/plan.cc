#include "passes/quantize/plan.h"

#include <algorithm>
#include <optional>

#include "passes/ir/windows.h"

namespace ingot::quantize {
namespace {

using Kind = IntegerStep::Kind;

constexpr size_t kMostFunctionNodes = 32;
// The accumulators of a last layer stay wide if they are this few, or are the model's output.
constexpr int64_t kFewElements = 4096;

bool IsMap(const Node& node, Fn fn) { return node.as<op::Map>() && node.as<op::Map>()->fn == fn; }

class Planner {
 public:
  Planner(const Model& model, const PlanOptions& options)
      : model_(model),
        graph_(model.graph),
        options_(options),
        readers_(graph_.Consumers()),
        feeds_linear_(graph_.values.size()),
        only_viewed_(graph_.values.size(), true) {}

  Plan Run() {
    LookAhead();
    for (const ValueId id : IntegerPorts(graph_.inputs, model_.inputs.size())) integers_.insert(id);
    for (int32_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (IsControl(node.op) || KeptFloat(node) || IsConstant(node.results[0]) ||
          plan_.absorbed.contains(index) || plan_.steps.contains(node.results[0])) {
        continue;
      }
      if (!AddFunction(index)) AddStep(index);
    }
    IntegerPorts(graph_.outputs, model_.outputs.size());
    for (auto& [id, owner] : plan_.scale_owner) owner = OwnerOf(id);
    return std::move(plan_);
  }

 private:
  bool IsConstant(ValueId id) const { return graph_.values[id].constant.has_value(); }
  bool IsActivation(ValueId id) const {
    return graph_.type(id).dtype == DType::kF32 && !IsConstant(id);
  }
  bool KeptFloat(const Node& node) const { return options_.float_origins.contains(node.origin); }
  // Whether the tensor comes as integers without any float arithmetic.
  bool IsIntegers(ValueId id) const {
    return integers_.contains(id) || (plan_.functions.contains(id) && IsActivation(id));
  }

  std::optional<float> NumberOf(ValueId id) const {
    if (!IsConstant(id) || graph_.type(id).elements() != 1) return std::nullopt;
    return static_cast<float>(graph_.values[id].constant->Load().ToDoubles()[0]);
  }

  bool IsLinear(const Node& node) const {
    const bool product = node.as<op::Conv>() ||
                         (node.as<op::MatMul>() && graph_.shape(node.operands[1]).size() == 2);
    return product && IsActivation(node.operands[0]) && IsConstant(node.operands[1]) &&
           !KeptFloat(node);
  }

  // What follows the last linear layers is cheap, and often mixes ranges, so it stays in floats.
  void LookAhead() {
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const Node& node = graph_.nodes[i];
      const bool feeds = options_.integer_io || IsLinear(node) ||
                         std::any_of(node.results.begin(), node.results.end(),
                                     [&](ValueId id) { return feeds_linear_[id]; });
      for (const ValueId id : node.operands) {
        feeds_linear_[id] = feeds_linear_[id] || feeds;
        only_viewed_[id] = only_viewed_[id] && IsView(node.op) && only_viewed_[node.results[0]];
      }
    }
  }

  std::vector<ValueId> IntegerPorts(const std::vector<ValueId>& ids, size_t count) {
    std::vector<ValueId> ports;
    for (size_t i = 0; options_.integer_io && i < count; ++i) {
      if (!IsActivation(ids[i])) continue;
      ports.push_back(ids[i]);
      plan_.integer_ports.insert(ids[i]);
      OwnerOf(ids[i]);
    }
    return ports;
  }

  // Also notes that the tensor is held as integers.
  ValueId OwnerOf(ValueId id) {
    std::map<ValueId, ValueId>& owners = plan_.scale_owner;
    owners.try_emplace(id, id);
    while (owners[id] != id) id = owners[id] = owners[owners[id]];
    return id;
  }

  bool AddFunction(int32_t index) {
    const Node& node = graph_.nodes[index];
    if (!IsElementwise(node.op)) return false;
    Function function{-1, {index}};
    for (const ValueId id : node.operands) {
      if (NumberOf(id)) continue;
      const auto inner = plan_.functions.find(id);
      const ValueId source = inner == plan_.functions.end() ? id : inner->second.source;
      if (!integers_.contains(source) || (function.source >= 0 && function.source != source)) {
        return false;
      }
      function.source = source;
      if (source != id)
        function.nodes.insert(inner->second.nodes.begin(), inner->second.nodes.end());
    }
    if (function.source < 0 || function.nodes.size() > kMostFunctionNodes) return false;
    plan_.functions[node.results[0]] = std::move(function);
    return true;
  }

  // The one node that reads `id`, if it may join a step.
  const Node* SoleReader(ValueId id) const {
    if (readers_[id].size() != 1 || readers_[id][0] < 0) return nullptr;
    const Node& reader = graph_.nodes[readers_[id][0]];
    return KeptFloat(reader) ? nullptr : &reader;
  }

  // Whether `reader`, which reads the step's output, can be its bias, its clamp or a reshape of it.
  bool Absorb(IntegerStep& step, const Node& reader) const {
    if (reader.operands.empty() || reader.results.empty()) return false;
    const Shape &before = graph_.shape(step.output), &after = graph_.shape(reader.results[0]);
    const bool open = step.kind == Kind::kLinear && step.bias < 0 && std::isinf(step.low) &&
                      std::isinf(step.high);
    if (reader.as<op::Reshape>()) return !after.empty() && after.back() == before.back();
    const ValueId other =
        reader.operands[reader.operands[0] == step.output ? reader.operands.size() - 1 : 0];
    if (!IsConstant(other) || before != after) return false;
    const int64_t count = graph_.type(other).elements();
    const std::optional<float> limit = NumberOf(other);
    if (IsMap(reader, Fn::kAdd) && open &&
        (count == 1 || (count == after.back() && count == graph_.shape(other).back()))) {
      step.bias = other;
    } else if (IsMap(reader, Fn::kMax) && limit && *limit <= step.high) {
      step.low = std::max(step.low, *limit);
    } else if (IsMap(reader, Fn::kMin) && limit && *limit >= step.low) {
      step.high = std::min(step.high, *limit);
    } else {
      return false;
    }
    return true;
  }

  void Extend(IntegerStep& step) const {
    if (graph_.shape(step.output).empty()) return;
    for (const Node* reader; (reader = SoleReader(step.output)) && Absorb(step, *reader);) {
      step.output = reader->results[0];
    }
  }

  // Whether dividing `sum`, which is a window's or a reduction's, by `divisor` gives the mean.
  bool Averages(const Node& sum, ValueId divisor) const {
    const TensorType &in = graph_.type(sum.operands[0]), &out = graph_.type(sum.results[0]);
    if (const auto* reduce = sum.as<op::Reduce>()) {
      constexpr int64_t kLongestSum = 1 << 16;  // Of int16 values, in an int32.
      const int64_t count = in.elements() / out.elements();
      return reduce->combine == Combine::kSum && NumberOf(divisor) == static_cast<float>(count) &&
             count <= (options_.narrow ? kLongestSum << 7 : kLongestSum);
    }
    const auto* pool = sum.as<op::Pool>();
    if (pool == nullptr || pool->combine != Combine::kSum || !IsConstant(divisor)) return false;
    Builder b;
    const Value counts = WindowCounts(b, in.shape, pool->window, DType::kF32);
    return counts.constant() && counts.constant()->Load().ToDoubles() ==
                                    graph_.values[divisor].constant->Load().ToDoubles();
  }

  std::optional<IntegerStep> Average(int32_t index) const {
    const Node& sum = graph_.nodes[index];
    if (!IsAnyOf<op::Reduce, op::Pool>(sum.op)) return std::nullopt;
    const Node* reader = SoleReader(sum.results[0]);
    if (reader != nullptr && reader->as<op::Reshape>()) reader = SoleReader(reader->results[0]);
    if (reader == nullptr || !IsMap(*reader, Fn::kDiv) || !Averages(sum, reader->operands[1])) {
      return std::nullopt;
    }
    return IntegerStep{sum.as<op::Pool>() ? Kind::kAveragePool : Kind::kMean,
                       index,
                       {sum.operands[0]},
                       reader->results[0]};
  }

  bool Moves(const Node& node) const {
    const auto chooses = [](const auto* op) {
      return op != nullptr && (op->combine == Combine::kMax || op->combine == Combine::kMin);
    };
    if (node.as<op::Pad>()) return NumberOf(node.operands[1]).value_or(1) == 0;
    return IsView(node.op) || IsAnyOf<op::Concat, op::Gather>(node.op) ||
           chooses(node.as<op::Pool>()) || chooses(node.as<op::Reduce>());
  }

  std::optional<IntegerStep> Candidate(int32_t index) const {
    const Node& node = graph_.nodes[index];
    IntegerStep step{Kind::kLinear, index, {node.operands.at(0)}, node.results[0]};
    if (Moves(node)) {
      step.kind = Kind::kMove;
      if (node.as<op::Concat>()) step.inputs = node.operands;
      return step;
    }
    if (!IsLinear(node)) {
      step.kind = IsMap(node, Fn::kAdd)   ? Kind::kAdd
                  : IsMap(node, Fn::kSub) ? Kind::kSubtract
                                          : Kind::kMultiply;
      if (step.kind == Kind::kMultiply && !IsMap(node, Fn::kMul)) return Average(index);
      step.inputs = node.operands;
    }
    Extend(step);
    return step;
  }

  // Operands that are still floats are worth quantising only if the result would be anyway.
  bool IsWorthwhile(const IntegerStep& step) const {
    const auto& in = step.inputs;
    if (step.kind == Kind::kLinear) return true;
    if (!std::all_of(in.begin(), in.end(), [&](ValueId id) { return IsActivation(id); }) ||
        !(feeds_linear_[step.output] || options_.integer_io)) {
      return false;
    }
    const auto ready =
        std::count_if(in.begin(), in.end(), [&](ValueId id) { return IsIntegers(id); });
    const auto& readers = readers_[step.output];
    return ready == in.size() ||
           (ready > 0 && std::any_of(readers.begin(), readers.end(), [&](int32_t reader) {
              return reader >= 0 && IsLinear(graph_.nodes[reader]);
            }));
  }

  void AddStep(int32_t index) {
    std::optional<IntegerStep> step = Candidate(index);
    if (!step || !IsWorthwhile(*step)) return;
    const ValueId output = step->output;
    step->gives_floats = options_.float_tails && options_.narrow && !options_.integer_io &&
                         !feeds_linear_[output] &&
                         (only_viewed_[output] || graph_.type(output).elements() <= kFewElements);
    for (ValueId id = graph_.nodes[index].results[0]; id != output;) {
      plan_.absorbed.insert(graph_.values[id].producer);
      id = graph_.nodes[readers_[id][0]].results[0];
    }
    plan_.steps.emplace(output, *step);
    for (const ValueId input : step->inputs) {
      const ValueId owner = OwnerOf(input);
      if (plan_.Inherits(output)) plan_.scale_owner[owner] = OwnerOf(output);
    }
    if (step->gives_floats) return;
    OwnerOf(output);
    integers_.insert(output);
  }

  const Model& model_;
  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<std::vector<int32_t>> readers_;
  std::vector<bool> feeds_linear_, only_viewed_;
  std::set<ValueId> integers_;  // Integer inputs, and the outputs of steps.
  Plan plan_;
};

}  // namespace

bool Plan::Inherits(ValueId id) const {
  const auto step = steps.find(id);
  return step != steps.end() &&
         (step->second.kind == Kind::kMove || step->second.kind == Kind::kAveragePool);
}

Plan MakePlan(const Model& model, const PlanOptions& options) {
  return Planner(model, options).Run();
}

}  // namespace ingot::quantize
