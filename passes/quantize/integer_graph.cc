#include "passes/quantize/integer_graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ingot::quantize {
namespace {

// A rescale rounds twice, which is biased unless its final shift is long. That bias would be the
// same in every channel, and add up in the next layer, so the sum first gains fractional bits.
Value UnbiasedMean(Value x, const Affine& from, const Affine& to, const std::vector<int>& axes) {
  const Value sum = Reduce(Cast(x, DType::kI32), Combine::kSum, {axes.begin(), axes.end()});
  const int64_t count = x.elements() / sum.elements();
  const int used_bits = static_cast<int>(std::bit_width<uint64_t>(count)) + 8 * SizeOf(x.dtype());
  const double gain = std::ldexp(1, std::clamp(31 - used_bits, 0, 12));
  const Value centered = Centered(sum, static_cast<int32_t>(count * from.zero_point));
  const Rescale rescale = RescaleOf(double{from.scale} / to.scale / count / gain);
  return Requantized(centered * gain, to.Limited({rescale}), to.dtype);
}

}  // namespace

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
  const auto found = node.results.empty() ? plan_.steps.end() : plan_.steps.find(node.results[0]);
  std::vector<Value> in;
  if (found == plan_.steps.end()) {
    b_.SetOrigin(node.origin);
    for (const ValueId id : node.operands) in.push_back(Real(id));
    const std::vector<Value> results = b_.AddMany(node.op, in);
    for (size_t i = 0; i < results.size(); ++i) real_[node.results[i]] = results[i];
    return;
  }
  const IntegerStep& step = found->second;
  b_.SetOrigin(graph_.nodes[step.anchor].origin);
  for (const ValueId id : step.inputs) in.push_back(Integers(id));
  (step.gives_floats ? real_ : integers_)[step.output] = Compute(step, in);
}

Value IntegerGraph::Real(ValueId id) {
  if (real_[id]) return real_[id];
  return real_[id] = integers_[id] ? Dequantized(integers_[id], format(id))
                                   : b_.Const(*graph_.values[id].constant);
}

Value IntegerGraph::Integers(ValueId id) {
  if (integers_[id]) return integers_[id];
  const auto function = plan_.functions.find(id);
  return integers_[id] = function != plan_.functions.end() ? Table(function->second, id)
                                                           : Quantize(real_[id], id);
}

// Ties round to even, as in ONNX and in vector units.
Value IntegerGraph::Quantize(Value real, ValueId id) const {
  const Affine& to = format(id);
  const Value steps = Apply(Fn::kRoundEven, real * b_.Scalar(DType::kF32, 1 / to.scale));
  return Saturated(steps + b_.Scalar(DType::kF32, to.zero_point), to.dtype);
}

Value IntegerGraph::Table(const Function& function, ValueId id) {
  const auto evaluate = [&](Value x) {
    std::map<ValueId, Value> values = {{function.source, x}};
    for (const int32_t index : function.nodes) {
      const Node& node = graph_.nodes[index];
      std::vector<Value> in;
      for (const ValueId operand : node.operands) {
        in.push_back(values.contains(operand) ? values[operand] : Reshape(Real(operand), {}));
      }
      values[node.results[0]] = b_.Add(node.op, in);
    }
    return values[id];
  };
  const std::string reader = b_.origin();
  b_.SetOrigin(graph_.producer(id)->origin);
  const Value y =
      QuantizedFunction(Integers(function.source), format(function.source), format(id), evaluate);
  b_.SetOrigin(reader);
  return Reshape(y, graph_.shape(id));
}

Value IntegerGraph::Linear(const IntegerStep& step, Value x) {
  const IntegerWeights& numbers = numbers_.weights.at(step.output);
  const Affine& in = format(step.inputs[0]);
  op::QConv layer{.result = in.dtype,
                  .accumulator = in.dtype == DType::kI8 ? DType::kI32 : DType::kI64,
                  .raw = step.gives_floats,
                  .values = {.input_zero = in.zero_point, .bias = numbers.bias}};
  std::vector<double> units;
  for (const float scale : numbers.scales) units.push_back(double{in.scale} * scale);
  if (!layer.raw) {
    const Affine& out = format(step.output);
    layer.values.output = out.Limited({}, step.low, step.high);
    for (const double unit : units)
      layer.values.output.rescales.push_back(RescaleOf(unit / out.scale));
  }
  const auto* conv = graph_.nodes[step.anchor].as<op::Conv>();
  if (conv != nullptr) {
    layer.window = conv->window;
    layer.groups = conv->groups;
  }
  const Value weights = b_.Const(numbers.weights);
  Value y = conv != nullptr ? b_.Add(layer, {x, weights}) : QuantizedDense(x, weights, layer);
  if (!layer.raw) return y;
  y = Cast(y, DType::kF32);
  y = y * b_.Const(Tensor::FromDoubles({DType::kF32, {y.dim(-1)}}, units));
  if (!std::isinf(step.low)) y = Max(step.low, y);
  return std::isinf(step.high) ? y : Min(step.high, y);
}

Value IntegerGraph::Move(const IntegerStep& step, std::vector<Value> in) {
  const Node& node = graph_.nodes[step.anchor];
  if (node.as<op::Pad>()) in.push_back(b_.Scalar(in[0].dtype(), format(step.output).zero_point));
  if (node.as<op::Gather>()) in.push_back(Real(node.operands[1]));
  return b_.Add(node.op, in);
}

Value IntegerGraph::Compute(const IntegerStep& step, const std::vector<Value>& in) {
  using enum IntegerStep::Kind;
  const Shape& shape = graph_.shape(step.output);
  if (step.kind == kLinear) return Reshape(Linear(step, in[0]), shape);
  if (step.kind == kMove) return Move(step, in);

  const Node& node = graph_.nodes[step.anchor];
  const Affine &a = format(step.inputs.front()), &b = format(step.inputs.back());
  const Affine& out = format(step.output);
  Requantize output = out.Limited({}, step.low, step.high);
  if (step.kind == kMean) {
    return Reshape(UnbiasedMean(in[0], a, out, node.as<op::Reduce>()->axes), shape);
  }
  if (step.kind == kAveragePool) {
    const op::QAveragePool pool{node.as<op::Pool>()->window, {output.min, output.max}};
    return Reshape(b_.Add(pool, in), shape);
  }
  if (step.kind == kMultiply) {
    output.rescales = {RescaleOf(double{a.scale} * b.scale / out.scale)};
    return Reshape(b_.Add(op::QMul{out.dtype, {a.zero_point, b.zero_point, output}}, in), shape);
  }
  op::QAdd add = QuantizedAdd(a, b, out);
  add.subtract = step.kind == kSubtract;
  output.rescales = add.values.output.rescales;
  add.values.output = output;
  return Reshape(b_.Add(add, in), shape);
}

Value IntegerGraph::Alone(const IntegerStep& step, const std::vector<Value>& inputs) {
  std::vector<Value> in;
  for (size_t i = 0; i < inputs.size(); ++i) in.push_back(Quantize(inputs[i], step.inputs[i]));
  const Value y = Compute(step, in);
  return step.gives_floats ? y : Dequantized(y, format(step.output));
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
  result.graph = b.Finish(outputs);
  return result;
}

}  // namespace ingot::quantize
