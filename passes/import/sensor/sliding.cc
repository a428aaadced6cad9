// A streaming layer joins its state with new positions, and cuts its next state from that: two
// copies. Here the state is the joined tensor itself, and one routine renews it in place.

#include <map>

#include "passes/import/sensor/sensor.h"
#include "passes/ir/routines.h"

namespace ingot::sensor {
namespace {

ValueId BeforeReshapes(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id);
  return node != nullptr && node->as<op::Reshape>() ? BeforeReshapes(graph, node->operands[0]) : id;
}

// The value whose last elements `id` is, or -1.
ValueId WholeOfTail(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(BeforeReshapes(graph, id));
  const auto* slice = node != nullptr ? node->as<op::Slice>() : nullptr;
  if (slice == nullptr) return -1;
  const Shape& whole = graph.shape(node->operands[0]);
  const Shape strides = StridesOf(whole);
  int64_t start = 0;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (slice->step[axis] < 0) return -1;
    start += slice->start[axis] * strides[axis];
  }
  return start + Product(slice->shape) == Product(whole) ? BeforeReshapes(graph, node->operands[0])
                                                         : -1;
}

// The node that makes `id` by putting one value's elements after another's, or null.
const Node* AppendingNode(const Graph& graph, ValueId id) {
  const Node* node = id < 0 ? nullptr : graph.producer(BeforeReshapes(graph, id));
  const auto* concat = node != nullptr ? node->as<op::Concat>() : nullptr;
  const bool appends = concat != nullptr && node->operands.size() == 2 &&
                       Product(std::span(graph.shape(node->results[0])).first(concat->axis)) == 1;
  return appends ? node : nullptr;
}

}  // namespace

Model WithSlidingStates(const Model& model) {
  const Graph& graph = model.graph;
  std::map<const Node*, size_t> slides;  // To the state that each renews.
  for (size_t i = 0; i < model.states.size(); ++i) {
    const ValueId before = graph.inputs[model.inputs.size() + i],
                  after = graph.outputs[model.outputs.size() + i];
    const Node* of_tail = AppendingNode(graph, after);
    const Node* of_whole = AppendingNode(graph, WholeOfTail(graph, after));
    if (of_tail != nullptr && WholeOfTail(graph, of_tail->operands[0]) == before)
      slides[of_tail] = i;
    if (of_whole != nullptr && BeforeReshapes(graph, of_whole->operands[0]) == before)
      slides[of_whole] = i;
  }
  if (slides.empty()) return model;

  Model slid = model;
  Builder b({.growth = 1});
  for (const auto& [node, state] : slides) {
    const Tensor initial = model.states[state].Load();
    const TensorType type{initial.dtype(), {graph.type(node->results[0]).elements()}};
    // The positions that are added come first, and the first run drops them.
    std::string bytes(initial.bytes().view());
    bytes.insert(0, type.bytes() - bytes.size(), bytes[0]);
    slid.states[state] = Constant(Tensor(type, Bytes(std::move(bytes))));
  }
  std::vector<Value> values(graph.values.size()), states;
  for (size_t i = 0; i < model.inputs.size(); ++i)
    values[graph.inputs[i]] = b.Input(graph.type(graph.inputs[i]));
  for (const Constant& state : slid.states) states.push_back(b.Input(state.type()));
  for (size_t i = 0; i < states.size(); ++i) {
    const TensorType& type = model.states[i].type();
    const Value tail = Slice(Reshape(states[i], {states[i].elements()}), 0,
                             states[i].elements() - type.elements(), type.elements());
    values[graph.inputs[model.inputs.size() + i]] = Reshape(tail, type.shape);
  }
  const auto values_of = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> found;
    for (const ValueId id : ids)
      found.push_back(values[id] ? values[id] : b.Const(graph.values[id].constant.value()));
    return found;
  };
  for (const Node& node : graph.nodes) {
    b.SetOrigin(node.origin);
    const std::vector<Value> operands = values_of(node.operands);
    if (const auto slide = slides.find(&node); slide != slides.end()) {
      Value& state = states[slide->second];
      state = Routine(RoutineKind::kSlide, {state, operands[1]});
      values[node.results[0]] = Reshape(state, graph.shape(node.results[0]));
      continue;
    }
    const std::vector<Value> results = b.AddMany(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) values[node.results[i]] = results[i];
  }
  std::vector<Value> outputs = values_of(graph.outputs);
  for (const auto& [node, state] : slides) outputs[model.outputs.size() + state] = states[state];
  slid.graph = b.Finish(outputs);
  return slid;
}

}  // namespace ingot::sensor
