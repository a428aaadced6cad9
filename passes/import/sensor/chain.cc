#include <algorithm>

#include "passes/import/sensor/sensor.h"
#include "passes/ir/integer_ops.h"

namespace ingot::sensor {
namespace {

Affine FormatOfPort(const Port& port, DType type) {
  const Port::Quantization& format = port.quantization.value();
  return {type, static_cast<float>(format.scale), static_cast<int32_t>(format.zero_point)};
}

Shape LongAxesOf(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Value Connected(Value x, const Port& from, const Port& to, const TensorType& type) {
  const Shape given = LongAxesOf(x.shape()), wanted = LongAxesOf(type.shape);
  const bool fits = given == wanted ||
                    (x.elements() == type.elements() && std::min(given.size(), wanted.size()) == 1);
  if (!fits || (IsFloat(x.dtype()) && !IsFloat(type.dtype) && !to.quantization)) {
    throw Error({.code = code::kInvalidOption,
                 .input = to.name,
                 .message = fmt::format("the model in front gives '{}' as {}, but input '{}' is {}",
                                        from.name, x.type().ToString(), to.name, type.ToString()),
                 .hint = "if it gives a part of a window in each run, add --stream AXIS,STEP"});
  }
  x = Reshape(x, type.shape);
  // Integers without a scale are taken to be in the other's format.
  const bool same_format = !from.quantization || !to.quantization ||
                           FormatOfPort(from, x.dtype()) == FormatOfPort(to, type.dtype);
  if (x.dtype() == type.dtype && same_format) return x;
  return StoredAs(from.quantization ? Dequantized(x, FormatOfPort(from, x.dtype())) : x, to,
                  type.dtype);
}

}  // namespace

Value StoredAs(Value x, const Port& port, DType type) {
  if (port.quantization)
    return Quantized(Cast(x, DType::kF32), FormatOfPort(port, type), Rounding::kTiesToEven);
  if (IsFloat(type) || !IsFloat(x.dtype())) return Cast(x, type);
  return Saturated(Apply(Fn::kRoundEven, x), type);
}

Model Chained(const Model& front, const Model& model) {
  const size_t joined = front.outputs.size();
  if (joined > model.inputs.size()) {
    Fail(code::kInvalidOption,
         "the model in front has {} outputs, but there are only {} inputs for them", joined,
         model.inputs.size());
  }
  const auto varies = [](const Port& port) { return port.least_shape.has_value(); };
  if (std::ranges::any_of(front.outputs, varies) ||
      std::ranges::any_of(std::span(model.inputs).first(joined), varies))
    Fail(code::kInvalidOption, "what passes from the model in front must have a fixed shape");
  Model whole{.inputs = front.inputs, .outputs = model.outputs, .states = model.states};
  whole.inputs.insert(whole.inputs.end(), model.inputs.begin() + std::ssize(front.outputs),
                      model.inputs.end());
  whole.states.insert(whole.states.end(), front.states.begin(), front.states.end());

  Builder b({.growth = 1});
  std::vector<Value> first, second(joined);
  const auto add_inputs = [&](const Graph& graph, std::vector<Value>& arguments, size_t count) {
    while (arguments.size() < count)
      arguments.push_back(b.Input(graph.type(graph.inputs[arguments.size()])));
  };
  add_inputs(front.graph, first, front.inputs.size());
  add_inputs(model.graph, second, model.graph.inputs.size());
  add_inputs(front.graph, first, front.graph.inputs.size());
  const std::vector<Value> between = b.Inline(front.graph, first);
  for (size_t i = 0; i < joined; ++i) {
    b.SetOrigin(fmt::format("input '{}'", model.inputs[i].name));
    second[i] = Connected(between[i], front.outputs[i], model.inputs[i],
                          model.graph.type(model.graph.inputs[i]));
  }
  std::vector<Value> results = b.Inline(model.graph, second);
  results.insert(results.end(), between.begin() + std::ssize(front.outputs), between.end());
  whole.graph = b.Finish(results);
  return whole;
}

}  // namespace ingot::sensor
