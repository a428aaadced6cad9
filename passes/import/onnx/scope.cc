#include "passes/import/onnx/scope.h"

#include <algorithm>
#include <set>

#include "passes/import/cut_hints.h"
#include "passes/import/onnx/custom.h"
#include "passes/import/onnx/operator_table.h"
#include "passes/ir/infer.h"
#include "passes/ir/limits.h"

namespace ingot::onnx_import {
namespace {

// A broken graph can have a fault in every node.
constexpr size_t kMostProblems = 200;

[[noreturn]] void FailAsFollowOn() { Fail(kFollowOn, "an earlier node failed"); }

// A node's inputs, then its captures. Null past the last.
const std::string* NthRead(const NodeDef& node, size_t n) {
  if (n < node.inputs.size()) return &node.inputs[n];
  n -= node.inputs.size();
  return n < node.captures.size() ? &node.captures[n] : nullptr;
}

// Finds the nodes that others depend on, without recursion.
class DependencyWalk {
 public:
  explicit DependencyWalk(const GraphDef& graph) : graph_(graph), marks_(graph.nodes.size()) {
    for (int i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string& name : graph.nodes[i].outputs) {
        Require(name.empty() || producers_.emplace(name, i).second,
                "two nodes write the tensor '{}'", name);
      }
    }
  }

  int ProducerOf(const std::string& name) const {
    const auto found = producers_.find(name);
    return found == producers_.end() ? -1 : found->second;
  }

  // Lists the `roots` and all that they need, each after what it reads.
  std::vector<int> Order(const std::vector<int>& roots) {
    std::fill(marks_.begin(), marks_.end(), Mark::kUnseen);
    std::vector<int> order;
    for (const int root : roots) {
      for (Enter(root); !path_.empty();) {
        const int node = path_.back().first;
        if (const std::string* name = NthRead(graph_.nodes[node], path_.back().second++)) {
          const int producer = ProducerOf(*name);
          Require(producer < 0 || marks_[producer] != Mark::kOnPath,
                  "the tensor '{}' depends on itself", *name);
          Enter(producer);
        } else {
          marks_[node] = Mark::kListed;
          order.push_back(node);
          path_.pop_back();
        }
      }
    }
    return order;
  }

 private:
  enum class Mark : uint8_t { kUnseen, kOnPath, kListed };

  void Enter(int node) {
    if (node < 0 || marks_[node] != Mark::kUnseen) return;
    marks_[node] = Mark::kOnPath;
    path_.emplace_back(node, 0);
  }

  const GraphDef& graph_;
  std::unordered_map<std::string_view, int> producers_;
  std::vector<Mark> marks_;
  std::vector<std::pair<int, size_t>> path_;  // A node, and how many of its reads were followed.
};

}  // namespace

Session::Session(const ModelDef& model, ImportContext& context)
    : context(context), tensors(context.hooks()) {
  for (const FunctionDef& function : model.functions) {
    functions[{function.domain, function.name, function.overload}] = &function;
  }
}

Item Session::Load(const TensorDef& tensor) {
  return Item::Typed(b.Const(tensors.Load(tensor)), tensor.element);
}

const FunctionDef* Session::FindFunction(const NodeDef& node) const {
  const auto found = functions.find({node.domain, node.op, node.overload});
  return found == functions.end() ? nullptr : found->second;
}

bool IsRecoverable(const Error& error) {
  const std::string& kind = error.diagnostic().code;
  return kind == code::kInvalidModel || kind == code::kUnsupportedOperator ||
         kind == code::kNeedsConstant || kind == code::kNeedsBound || kind == code::kDynamicShape ||
         kind == code::kMissingFile || kind == code::kInvalidOption || kind == kFollowOn;
}

Scope::Scope(Session& session, const GraphDef& graph, const Opsets& opsets)
    : session_(session), graph_(graph), opsets_(&opsets) {
  for (const TensorDef& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
}

Scope::Scope(const Scope& outer, const GraphDef& graph)
    : Scope(outer.session_, graph, *outer.opsets_) {
  arguments_ = outer.arguments_;
  label_prefix_ = session_.b.origin() + " > ";
  depth_ = outer.depth_ + 1;
  if (depth_ > limits::kSubgraphDepth) {
    Fail(code::kOverLimit, "subgraphs and functions nest more than {} deep",
         limits::kSubgraphDepth);
  }
}

std::vector<int> Scope::Schedule(const std::vector<std::string>& outputs) const {
  DependencyWalk walk(graph_);
  std::vector<int> roots;
  for (const std::string& name : outputs) roots.push_back(walk.ProducerOf(name));
  std::vector<int> needed = walk.Order(roots);
  // The file's order, except where a writer has not sorted its nodes.
  std::sort(needed.begin(), needed.end());
  return walk.Order(needed);
}

std::string Scope::LabelOf(int index) const {
  const NodeDef& node = graph_.nodes[index];
  // Names are unique in a model but for those in a function, which each call shares.
  const bool unique = !node.name.empty() && (depth_ == 0 || enclosing_ != nullptr);
  if (unique) return node.name;
  return label_prefix_ +
         (node.name.empty() ? fmt::format("node {} ({})", index, node.op) : node.name);
}

std::vector<Item> Scope::Run(const std::vector<std::string>& outputs) {
  const std::string outer_origin = session_.b.origin();
  for (const int index : Schedule(outputs)) {
    const NodeDef& node = graph_.nodes[index];
    const std::string label = LabelOf(index);
    session_.b.SetOrigin(label);
    if (const auto& note = session_.context.hooks().note_node)
      note(label, node.op, node.outputs.empty() ? "" : node.outputs[0]);
    // Problems are kept from the context, because the caller may have another way to import this.
    const bool imported = session_.context.TryNode(label, [&] {
      try {
        ImportNode(node);
      } catch (const Error& error) {
        if (!IsRecoverable(error)) throw;
        Collect(error, label);
        for (const std::string& name : node.outputs) BindFailure(name);
      }
    });
    if (!imported) FailAsFollowOn();
  }
  session_.b.SetOrigin(outer_origin);
  if (!problems_.empty()) {
    if (depth_ == 0) NameCutsInHints(problems_, LastComputed(outputs));
    throw Error(std::move(problems_));
  }
  std::vector<Item> items;
  for (const std::string& name : outputs) items.push_back(Find(name));
  return items;
}

std::vector<std::string> Scope::LastComputed(const std::vector<std::string>& outputs) const {
  const DependencyWalk walk(graph_);
  std::vector<std::string> pending = outputs, computed;
  std::set<std::string> seen;
  for (size_t next = 0; next < pending.size(); ++next) {
    const std::string name = pending[next];
    if (name.empty() || !seen.insert(name).second) continue;
    const auto found = items_.find(name);
    const Value value = found != items_.end() && found->second ? found->second->value : Value();
    if (value && !value.constant()) computed.push_back(name);
    const int producer = value ? -1 : walk.ProducerOf(name);
    if (producer < 0) continue;
    for (size_t n = 0; const std::string* read = NthRead(graph_.nodes[producer], n); ++n)
      pending.push_back(*read);
  }
  return computed;
}

void Scope::Collect(const Error& error, const std::string& label) {
  for (Diagnostic diagnostic : error.diagnostics()) {
    if (diagnostic.node.empty()) diagnostic.node = label;
    const bool repeated = !problems_.empty() && problems_.back().node == diagnostic.node &&
                          problems_.back().message == diagnostic.message;
    const bool needless = repeated || (diagnostic.code == kFollowOn && !problems_.empty());
    if (!needless && problems_.size() < kMostProblems) problems_.push_back(std::move(diagnostic));
  }
}

void Scope::ImportNode(const NodeDef& node) {
  const CustomOperator* custom = FindCustomOperator(session_.context.options(), node);
  const FunctionDef* function = session_.FindFunction(node);
  const Operator* known = custom || function ? nullptr : &RequireOperator(node, *opsets_);
  if (ReadsFailure(node)) {
    if (function) Scope(*this, function->body).CheckSupport(function->body);
    for (const AttributeDef& attribute : node.attributes) {
      if (attribute.graph) CheckSupport(*attribute.graph);
    }
    FailAsFollowOn();
  }

  std::vector<Item> inputs;
  for (const std::string& name : node.inputs) {
    const bool may_be_labels = inputs.empty() && node.op == "ArrayFeatureExtractor";
    inputs.push_back(may_be_labels ? FindLabels(name) : Find(name));
  }
  const auto opset = opsets_->find(node.domain);
  const Call call(*this, node, opset == opsets_->end() ? 1 : opset->second, std::move(inputs),
                  AttributesOf(node));
  Results results = custom     ? CallCustomOperator(*custom, call)
                    : function ? Results(RunFunction(*function, call))
                               : Invoke(*known, call);
  for (int i = 0; i < call.output_count(); ++i) {
    if (!call.wants(i)) continue;
    Require(i < results.size(), "it has {} outputs, but {} gives {}", call.output_count(), node.op,
            results.size());
    Bind(node.outputs[i], std::move(results[i]));
  }
}

bool Scope::ReadsFailure(const NodeDef& node) const {
  for (size_t n = 0; const std::string* name = NthRead(node, n); ++n) {
    for (const Scope* scope = this; scope != nullptr && !name->empty(); scope = scope->enclosing_) {
      const auto found = scope->items_.find(*name);
      if (found == scope->items_.end()) continue;
      if (!found->second) return true;
      break;
    }
  }
  return false;
}

// Finds the unsupported operators of a graph that cannot be run, for want of its inputs.
void Scope::CheckSupport(const GraphDef& graph) {
  Scope skipped(*this, graph);
  skipped.enclosing_ = this;
  for (int i = 0; i < graph.nodes.size(); ++i) {
    const NodeDef& node = graph.nodes[i];
    try {
      if (!FindCustomOperator(session_.context.options(), node) && !session_.FindFunction(node)) {
        RequireOperator(node, *opsets_);
      }
      for (const AttributeDef& attribute : node.attributes) {
        if (attribute.graph) skipped.CheckSupport(*attribute.graph);
      }
    } catch (const Error& error) {
      skipped.Collect(error, skipped.LabelOf(i));
    }
  }
  if (!skipped.problems_.empty()) throw Error(std::move(skipped.problems_));
}

std::vector<Item> Scope::RunBody(const std::vector<Item>& inputs, size_t output_count) {
  Require(inputs.size() <= graph_.inputs.size(), "it passes {} inputs to a graph that takes {}",
          inputs.size(), graph_.inputs.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const std::string& name = graph_.inputs[i].name;
    if (i < inputs.size() || !initializers_.contains(name))
      Bind(name, i < inputs.size() ? inputs[i] : Item());
  }
  std::vector<std::string> names;
  for (const ValueDef& output : graph_.outputs) names.push_back(output.name);
  names.resize(std::min(names.size(), output_count));
  return Run(names);
}

std::vector<Item> Scope::RunSubgraph(const GraphDef& graph, const std::vector<Item>& inputs) {
  Scope inner(*this, graph);
  inner.enclosing_ = this;
  return inner.RunBody(inputs, graph.outputs.size());
}

std::vector<Item> Scope::RunFunction(const FunctionDef& function, const Call& call) const {
  Scope inner(*this, function.body);
  inner.opsets_ = &function.opsets;
  inner.arguments_ = call.attributes();
  for (const AttributeDef& fallback : function.defaults)
    inner.arguments_.emplace(fallback.name, &fallback);
  return inner.RunBody(call.items(), call.output_count());
}

Attributes Scope::AttributesOf(const NodeDef& node) const {
  Attributes attributes;
  for (const AttributeDef& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (arguments_.contains(attribute.reference)) {
      attributes[attribute.name] = arguments_.at(attribute.reference);
    }
  }
  return attributes;
}

Item Scope::Find(std::string_view name) {
  if (name.empty()) return {};
  if (const auto found = items_.find(name); found != items_.end()) {
    if (!found->second) FailAsFollowOn();
    return *found->second;
  }
  if (const auto found = initializers_.find(name); found != initializers_.end()) {
    return *(items_[found->first] = session_.Load(*found->second));
  }
  Require(enclosing_ != nullptr, "nothing defines the tensor '{}'", name);
  return enclosing_->Find(name);
}

Item Scope::FindLabels(std::string_view name) {
  const auto found = initializers_.find(name);
  if (found == initializers_.end() || found->second->element != Element::kString) return Find(name);
  const Shape& shape = found->second->shape;
  CheckType({DType::kI64, shape});
  session_.context.Report(
      {.severity = Severity::kNote,
       .code = "tensor-output",
       .node = session_.b.origin(),
       .message = fmt::format("the label is given as a position in the tensor '{}'", name)});
  return Reshape(Cast(Iota(session_.b, Product(shape)), DType::kI64), shape);
}

bool Scope::CapturesOnlyConstants(const NodeDef& node) {
  return std::all_of(node.captures.begin(), node.captures.end(), [&](const std::string& name) {
    const Value value = Find(name).value;
    return value && value.constant();
  });
}

const ValueDef* Scope::Declaration(std::string_view name) const {
  for (const auto* list : {&graph_.outputs, &graph_.intermediates}) {
    for (const ValueDef& value : *list) {
      if (value.name == name && value.element != Element::kUndefined) return &value;
    }
  }
  return nullptr;
}

}  // namespace ingot::onnx_import
