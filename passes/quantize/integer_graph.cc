#include "passes/quantize/integer_graph.h"

#include <cmath>

#include "passes/integers/lower.h"
#include "passes/ir/decompose.h"
#include "passes/ir/narrow.h"
#include "passes/ir/windows.h"

namespace ingot::quantize {

IntegerGraph::IntegerGraph(const Graph& graph, const Plan& plan, const Calibration& numbers,
                           Builder& b, const std::vector<Value>& arguments)
    : graph_(graph),
      plan_(plan),
      numbers_(numbers),
      b_(b),
      real_(graph.values.size()),
      integers_(graph.values.size()) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ValueId id = graph.inputs[i];
    (arguments[i].type() == graph.type(id) ? real_ : integers_)[id] = arguments[i];
  }
  for (int32_t index = 0; index < graph.nodes.size(); ++index) {
    if (!plan.absorbed.contains(index)) AddNode(graph.nodes[index]);
  }
}

void IntegerGraph::AddNode(const Node& node) {
  const ValueId result = node.results.empty() ? -1 : node.results[0];
  std::vector<Value> in;
  if (const auto found = plan_.steps.find(result); found != plan_.steps.end()) {
    const IntegerStep& step = found->second;
    b_.SetOrigin(graph_.nodes[step.anchor].origin);
    for (const ValueId id : step.inputs) in.push_back(Dequantized(Integers(id), format(id)));
    const Value y = Compute(step, std::move(in));
    step.gives_floats ? real_[result] = y : integers_[result] = Rounded(y, result);
    return;
  }
  b_.SetOrigin(node.origin);
  for (const ValueId id : node.operands) {
    const Value x = Real(id);
    // What the plan leaves in floats reads a spelled-out conversion, which is not looked through.
    const bool hides = x.As<op::Dequantize>() && !plan_.functions.contains(result);
    in.push_back(hides ? Decompose(*x.As<op::Dequantize>(), {x.operand(0)}) : x);
  }
  const std::vector<Value> results = b_.AddMany(node.op, in);
  for (size_t i = 0; i < results.size(); ++i) real_[node.results[i]] = results[i];
}

Value IntegerGraph::Real(ValueId id) {
  if (real_[id]) return real_[id];
  return integers_[id] ? Dequantized(integers_[id], format(id))
                       : b_.Const(*graph_.values[id].constant);
}

Value IntegerGraph::Integers(ValueId id) {
  return integers_[id] ? integers_[id] : integers_[id] = Rounded(real_[id], id);
}

Value IntegerGraph::Rounded(Value real, ValueId id) const {
  return Quantized(real, format(id), Rounding::kNear);
}

Value IntegerGraph::Compute(const IntegerStep& step, std::vector<Value> in) {
  using enum IntegerStep::Kind;
  const Node& node = graph_.nodes[step.anchor];
  Value bias;
  if (step.kind == kLinear) {
    const IntegerWeights& numbers = numbers_.weights.at(step.output);
    std::vector<double> scales(numbers.scales.begin(), numbers.scales.end()), biases = scales;
    for (size_t c = 0; c < biases.size(); ++c)
      biases[c] *= static_cast<double>(numbers.bias[c]) * format(step.inputs[0]).scale;
    Shape column(numbers.weights.type().rank(), 1);
    column[0] = std::ssize(scales);
    bias = b_.Const(Tensor::FromDoubles({DType::kF32, {column[0]}}, biases));
    const Value per_channel = b_.Const(Tensor::FromDoubles({DType::kF32, column}, scales));
    const Value weights = Scaled(b_.Const(numbers.weights), per_channel, {});
    in.push_back(node.as<op::MatMul>() ? Transpose(weights, {1, 0}) : weights);
  }
  while (in.size() < node.operands.size()) in.push_back(Real(node.operands[in.size()]));
  Value y = b_.Add(node.op, in);
  if (bias) y = y + bias;
  if (step.kind == kMean) {
    const int64_t count = in[0].elements() / y.elements();
    y = y / static_cast<double>(count);
  }
  if (step.kind == kAveragePool)
    y = y / WindowCounts(b_, in[0].shape(), node.as<op::Pool>()->window, DType::kF32, in[0]);
  if (!std::isinf(step.low)) y = Max(step.low, y);
  if (!std::isinf(step.high)) y = Min(step.high, y);
  return Reshape(y, graph_.shape(step.output));
}

Value IntegerGraph::Alone(const IntegerStep& step, std::vector<Value> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = Dequantized(Rounded(inputs[i], step.inputs[i]), format(step.inputs[i]));
  const Value y = Compute(step, std::move(inputs));
  return step.gives_floats ? y : Dequantized(Rounded(y, step.output), format(step.output));
}

Model QuantizedModel(const Model& model, const Plan& plan, const Calibration& numbers) {
  Model result{.inputs = model.inputs, .outputs = model.outputs, .states = model.states};
  // Notes the format of a port that becomes integers. States come after the ports.
  const auto integer = [&](std::vector<Port>& ports, size_t index, ValueId id) {
    if (index >= ports.size() || !plan.integer_ports.contains(id)) return false;
    ports[index].quantization = {numbers.formats.at(id).scale, numbers.formats.at(id).zero_point};
    return true;
  };
  Builder b;
  std::vector<Value> arguments, outputs;
  for (const ValueId id : model.graph.inputs) {
    TensorType type = model.graph.type(id);
    if (integer(result.inputs, arguments.size(), id)) type.dtype = numbers.formats.at(id).dtype;
    arguments.push_back(b.Input(type));
  }
  IntegerGraph graph(model.graph, plan, numbers, b, arguments);
  for (const ValueId id : model.graph.outputs) {
    if (const Node* producer = model.graph.producer(id)) b.SetOrigin(producer->origin);
    outputs.push_back(integer(result.outputs, outputs.size(), id) ? graph.Integers(id)
                                                                  : graph.Real(id));
  }
  result.graph = LowerToIntegers(b.Finish(outputs));
  return result;
}

}  // namespace ingot::quantize
