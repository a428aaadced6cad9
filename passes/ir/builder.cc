#include "passes/ir/builder.h"

#include <algorithm>

#include "passes/ir/canonicalize.h"
#include "passes/ir/extents.h"
#include "passes/ir/infer.h"
#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/limits.h"
#include "passes/ir/narrow.h"
#include "passes/ir/print.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// Larger folded constants are recomputed at each Load, unless their recipe has grown this deep.
constexpr int64_t kEagerBytes = 16384;
constexpr int kDeepestRecipe = 24;

int64_t EvaluationSteps(const Op& op, const std::vector<Value>& operands, const TensorType& type) {
  int64_t per_element = 1;
  if (IsAnyOf<op::MatMul>(op)) per_element = operands[0].dim(-1);
  if (IsAnyOf<op::Conv, op::QConv>(op)) per_element = operands[1].elements() / operands[1].dim(0);
  if (const auto* pool = std::get_if<op::Pool>(&op)) per_element = Product(pool->window.size);
  if (const auto* pool = std::get_if<op::QAveragePool>(&op))
    per_element = Product(pool->window.size);
  per_element = std::clamp<int64_t>(per_element, 1, limits::kTensorElements);
  return std::max(type.elements() * per_element, operands.empty() ? 0 : operands[0].elements());
}

size_t HashOfNode(const Op& op, const std::vector<ValueId>& operands) {
  size_t hash =
      IsAnyOf<op::Slice, op::Iota>(op) ? std::hash<std::string>()(Describe(op)) : op.index();
  for (const ValueId id : operands) hash = hash * 1000003 + id;
  return hash;
}

}  // namespace

Builder& Value::builder() const {
  if (builder_ == nullptr) Fail(code::kInvalidModel, "a required operand is missing");
  return *builder_;
}

const ValueInfo& Value::info() const { return builder().graph_.values[id_]; }

const Node* Value::producer() const { return builder().graph_.producer(id_); }

int Value::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    Fail(code::kInvalidModel, "{} has no axis {}", type().ToString(), axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Value Builder::NewValue(ValueInfo info) {
  if (graph_.values.size() >= limits::kPrimitives) {
    Fail(code::kOverLimit, "the model expands to more than {} operations", limits::kPrimitives);
  }
  graph_.values.push_back(std::move(info));
  return {this, static_cast<ValueId>(graph_.values.size() - 1)};
}

Value Builder::Input(TensorType type) {
  CheckType(type);
  const Value value = NewValue({.type = std::move(type)});
  graph_.inputs.push_back(value.id());
  return value;
}

Value Builder::Const(const Constant& constant) {
  CheckType(constant.type());
  ValueId& slot =
      constant.is_literal()
          ? literals_
                .try_emplace(constant.type().ToString().append(constant.Load().bytes().view()), -1)
                .first->second
          : constants_.try_emplace(constant.identity(), -1).first->second;
  if (slot < 0) slot = NewValue({.type = constant.type(), .constant = constant}).id();
  return {this, slot};
}

Value Builder::Scalar(DType type, double value) {
  return Const(Tensor::FromDoubles({type, {}}, {value}));
}

Value Builder::Ints(DType type, const std::vector<int64_t>& values) {
  return Const(Tensor::FromInts({type, {static_cast<int64_t>(values.size())}}, values));
}

Value Builder::Literal(DType type, double value) {
  return Const(Constant::Literal(Tensor::FromDoubles({type, {}}, {value})));
}

Value Builder::IntLiteral(DType type, int64_t value) {
  return Const(Constant::Literal(Tensor::FromInts({type, {}}, {value})));
}

std::optional<Constant> Builder::Evaluated(const Op& op, const std::vector<Value>& operands,
                                           const TensorType& type) {
  std::vector<Constant> sources;
  int64_t source_bytes = 0;
  int depth = 1;
  bool literal = type.elements() == 1;
  for (const Value& operand : operands) {
    const std::optional<Constant> source = operand.constant();
    if (!source) return std::nullopt;
    source_bytes += source->source_bytes();
    depth += source->depth();
    literal = literal && source->is_literal();
    sources.push_back(*source);
  }
  const int64_t steps = EvaluationSteps(op, operands, type);
  if (steps > limits::kFoldSteps || type.bytes() > limits::kFoldBytes) return std::nullopt;

  const auto load = [op, sources, type] {
    std::vector<Tensor> tensors;
    for (const Constant& source : sources) tensors.push_back(source.Load());
    return Evaluate(op, tensors).at(0);
  };
  if (type.bytes() > kEagerBytes && depth <= kDeepestRecipe) {
    Constant constant = Constant::Deferred(type, load, source_bytes, depth);
    if (IsComposite(op) || IsControl(op)) return constant;  // Describe leaves out their values.
    if (IsAnyOf<op::Transpose, op::Reshape>(op)) constant = constant.Rearranging(sources[0]);
    return constant.WithRecipe([op, sources] {
      std::string recipe = Describe(op);
      for (const Constant& source : sources) recipe += source.ContentId();
      return recipe;
    });
  }
  // What is computed now stays in memory, so its bytes count too.
  fold_steps_ += steps + 4 * type.bytes();
  if (fold_steps_ > limits::kFoldStepsPerGraph) {
    Fail(code::kOverLimit, "folding the model's constants takes more than {} steps",
         limits::kFoldStepsPerGraph);
  }
  Tensor tensor = load();
  if (literal) return Constant::Literal(tensor);
  return Constant::Deferred(
      type, [tensor] { return tensor; }, std::min(source_bytes, type.bytes()), 0);
}

bool Builder::ShouldStore(const Op& op, const Constant& constant) const {
  const int64_t bytes = constant.type().bytes();
  // Repeating a value costs nothing at run time, so only the smallest repeats are stored.
  if (IsAnyOf<op::Broadcast>(op)) return bytes <= std::min<int64_t>(policy_.always_bytes, 256);
  // Nor does widening an integer, which a load can do.
  if (IsAnyOf<op::Cast>(op) && IsInteger(constant.type().dtype) &&
      bytes > constant.source_bytes() &&
      constant.source_bytes() <= 2 * constant.type().elements()) {
    return bytes <= std::min<int64_t>(policy_.always_bytes, 1024);
  }
  return bytes <= std::max(policy_.always_bytes, policy_.growth * constant.source_bytes());
}

namespace {

std::vector<ValueId> ExtentsAroundEmpty(const Op& op, const std::vector<Value>& operands,
                                        const std::vector<TensorType>& types) {
  const bool is_empty = types[0].elements() == 0;
  if (!is_empty && std::ranges::all_of(operands, &Value::elements)) return {};
  // Without elements, nothing says which axes a reshape pairs up. Sizes that matter are given.
  if (IsAnyOf<op::Reshape>(op) &&
      WithoutUnitAxes(operands[0].shape()) != WithoutUnitAxes(types[0].shape))
    return {};
  return InferExtents(op, operands, types);
}

}  // namespace

std::vector<Value> Builder::AddMany(Op op, const std::vector<Value>& operands) {
  std::vector<TensorType> operand_types;
  std::vector<ValueId> ids;
  for (const Value& operand : operands) {
    if (&operand.builder() != this) Fail(code::kInternal, "an operand is from another graph");
    operand_types.push_back(operand.type());
    ids.push_back(operand.id());
  }
  const bool varying = IsAnyOf<op::Vary>(op) ||
                       std::ranges::any_of(operands, [](const Value& x) { return x.varies(); });
  if (varying) {
    const std::vector<Value> agreed = WithAgreedSizes(op, operands);
    if (agreed != operands) return AddMany(std::move(op), agreed);
  }
  std::vector<TensorType> types = InferTypes(op, operand_types);

  std::optional<Constant> constant;
  if (!IsControl(op)) {
    Value simpler = types[0].elements() == 0 && !IsAnyOf<op::Vary>(op)
                        ? Const(Tensor::Zeros(types[0]))
                        : Canonicalize(op, operands, types[0]);
    if (simpler && varying && !simpler.varies() && !IsAnyOf<op::Vary>(op)) {
      // What is folded for having no elements still has sizes.
      const std::vector<ValueId> extents = ExtentsAroundEmpty(op, operands, types);
      for (int axis = 0; axis < extents.size(); ++axis) {
        if (extents[axis] >= 0)
          simpler = Add(op::Vary{axis}, {simpler, Value(this, extents[axis])});
      }
    }
    if (simpler) return {simpler};
  }

  std::vector<Value> results;
  const size_t hash = HashOfNode(op, ids);
  for (auto [it, end] = nodes_by_hash_.equal_range(hash); it != end; ++it) {
    const Node& earlier = graph_.nodes[it->second];
    if (earlier.operands != ids || earlier.op != op) continue;
    if (earlier.as<op::Check>() && !checks_.contains(earlier.results[0])) continue;
    for (const ValueId id : earlier.results) results.emplace_back(this, id);
    return results;
  }

  const std::vector<ValueId> extents =
      varying ? InferExtents(op, operands, types) : std::vector<ValueId>();
  if (!IsControl(op) && !varying) constant = Evaluated(op, operands, types[0]);
  if (constant) constant = WithInheritedForm(op, operands, *constant);
  if (constant && ShouldStore(op, *constant)) return {Const(*constant)};

  const auto index = static_cast<int32_t>(graph_.nodes.size());
  // The user's function may have effects, so two calls stay two.
  if (!IsAnyOf<op::Call>(op)) nodes_by_hash_.emplace(hash, index);
  graph_.nodes.push_back({.op = std::move(op), .operands = std::move(ids), .origin = origin_});
  for (TensorType& type : types) {
    results.push_back(NewValue({std::move(type), index, constant, extents}));
    graph_.nodes.back().results.push_back(results.back().id());
  }
  if (graph_.nodes.back().as<op::Check>()) checks_.insert(results[0].id());
  return results;
}

std::vector<Value> Builder::TakeChecks(ValueId first) {
  std::vector<Value> taken;
  for (auto it = checks_.lower_bound(first); it != checks_.end(); it = checks_.erase(it))
    taken.emplace_back(this, *it);
  return taken;
}

std::vector<Value> Builder::Inline(const Graph& graph, const std::vector<Value>& arguments) {
  std::vector<Value> mapped(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) mapped[graph.inputs[i]] = arguments.at(i);
  const auto map = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) {
      values.push_back(mapped[id] ? mapped[id] : Const(*graph.values[id].constant));
    }
    return values;
  };
  const std::string outer_origin = origin_;
  for (const Node& node : graph.nodes) {
    origin_ = node.origin.empty() ? outer_origin : node.origin;
    const std::vector<Value> results = AddMany(node.op, map(node.operands));
    for (size_t i = 0; i < results.size(); ++i) mapped[node.results[i]] = results[i];
  }
  origin_ = outer_origin;
  return map(graph.outputs);
}

Graph Builder::Finish(const std::vector<Value>& outputs) const {
  std::vector<bool> needed(graph_.values.size());
  std::vector<bool> live(graph_.nodes.size());
  for (const Value& output : outputs) {
    if (&output.builder() != this) Fail(code::kInternal, "an output is from another graph");
    needed[output.id()] = true;
  }
  for (const ValueId check : checks_) needed[check] = true;
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    const Node& node = graph_.nodes[i];
    for (const ValueId result : node.results) live[i] = live[i] || needed[result];
    for (const ValueId operand : node.operands) needed[operand] = needed[operand] || live[i];
    for (const ValueId result : node.results) {
      for (const ValueId extent : graph_.values[result].extents) {
        if (extent >= 0 && live[i]) needed[extent] = true;
      }
    }
  }

  Graph graph;
  std::vector<ValueId> renumbered(graph_.values.size(), -1);
  const auto keep = [&](ValueId id) {
    if (renumbered[id] < 0) {
      renumbered[id] = static_cast<ValueId>(graph.values.size());
      graph.values.push_back(graph_.values[id]);
    }
    return renumbered[id];
  };
  for (const ValueId input : graph_.inputs) graph.inputs.push_back(keep(input));
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    if (!live[i]) continue;
    Node node = graph_.nodes[i];
    for (ValueId& operand : node.operands) operand = keep(operand);
    for (ValueId& result : node.results) {
      result = keep(result);
      graph.values[result].producer = static_cast<int32_t>(graph.nodes.size());
      std::vector<ValueId> extents = graph.values[result].extents;
      for (ValueId& extent : extents) extent = extent < 0 ? extent : keep(extent);
      graph.values[result].extents = std::move(extents);
    }
    graph.nodes.push_back(std::move(node));
  }
  for (const Value& output : outputs) graph.outputs.push_back(keep(output.id()));
  return graph;
}

}  // namespace ingot
