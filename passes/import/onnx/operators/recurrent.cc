#include <algorithm>

#include "passes/import/onnx/operators/activations.h"
#include "passes/import/onnx/operators/common.h"
#include "passes/import/regions.h"

namespace ingot::onnx_import {
namespace {

using Activation = std::function<Value(Value)>;

struct ActivationRow {
  std::string_view name;
  std::optional<double> alpha, beta;  // The defaults of those that it takes.
  Value (*apply)(Value x, double alpha, double beta);
};

constexpr ActivationRow kActivationRows[] = {
    {"relu", {}, {}, [](Value x, double, double) { return Relu(x); }},
    {"tanh", {}, {}, [](Value x, double, double) { return Tanh(x); }},
    {"sigmoid", {}, {}, [](Value x, double, double) { return Sigmoid(x); }},
    {"affine", 1, 0, [](Value x, double a, double b) { return x * a + b; }},
    {"leakyrelu", 0.01, {}, [](Value x, double a, double) { return LeakyRelu(x, a); }},
    {"thresholdedrelu", 1, {}, [](Value x, double a, double) { return ThresholdedRelu(x, a); }},
    {"scaledtanh", 1, 1, [](Value x, double a, double b) { return Tanh(x * b) * a; }},
    {"hardsigmoid", 0.2, 0.5, HardSigmoid},
    {"elu", 1, {}, [](Value x, double a, double) { return Elu(x, a); }},
    {"softsign", {}, {}, [](Value x, double, double) { return Softsign(x); }},
    {"softplus", {}, {}, [](Value x, double, double) { return Softplus(x); }},
};

// The activations of all directions. Each takes the next alpha and beta only if it has a use for
// them.
std::vector<Activation> ActivationsOf(const Call& call, std::vector<std::string> names) {
  if (call.Has("activations")) names = call.Attribute("activations").strings;
  std::vector<double> alphas = call.Floats("activation_alpha"),
                      betas = call.Floats("activation_beta");
  const auto take = [](std::vector<double>& list, std::optional<double> fallback) {
    if (!fallback || list.empty()) return fallback.value_or(0);
    const double first = list.front();
    list.erase(list.begin());
    return first;
  };
  std::vector<Activation> activations;
  for (std::string& name : names) {
    for (char& letter : name) letter = static_cast<char>(letter | 0x20);
    const auto* row = std::find_if(std::begin(kActivationRows), std::end(kActivationRows),
                                   [&](const ActivationRow& r) { return r.name == name; });
    Require(row != std::end(kActivationRows), "'{}' is not an activation", name);
    activations.emplace_back([row, alpha = take(alphas, row->alpha), beta = take(betas, row->beta)](
                                 Value x) { return row->apply(x, alpha, beta); });
  }
  return activations;
}

// One direction of a layer, as its cell sees it.
struct Direction {
  const Call& call;
  int64_t index, hidden;
  Value recurrence;      // [hidden, gates * hidden].
  Value recurrent_bias;  // Absent if it is already in the projected input.
  std::vector<Activation> activations;

  Value Gate(Value all, int64_t gate, int64_t count = 1) const {
    return Slice(all, -1, gate * hidden, count * hidden);
  }
  Value Activate(int which, Value x) const {
    if (call.Has("clip")) x = Clamp(x, -call.Float("clip"), call.Float("clip"));
    return activations[which](x);
  }
};

struct Cell {
  int64_t gates;
  int states;
  std::vector<std::string> activations;
  // From the projected input [batch, gates * hidden] and the states, gives the next states.
  Values (*step)(const Direction&, Value input, const Values& states);
};

Values StepRnn(const Direction& d, Value input, const Values& states) {
  return {d.Activate(0, MatMul(states[0], d.recurrence) + input)};
}

// The gates are: update, reset, candidate.
Values StepGru(const Direction& d, Value input, const Values& states) {
  const Value h = states[0];
  const bool linear_first = d.call.Flag("linear_before_reset");
  Value recurrent = MatMul(h, linear_first ? d.recurrence : d.Gate(d.recurrence, 0, 2));
  if (d.recurrent_bias) recurrent = recurrent + d.recurrent_bias;
  const auto gate = [&](int64_t which) {
    const Value from_state = d.Gate(recurrent, which);
    return d.Activate(0, from_state + d.Gate(input, which));
  };
  const Value update = gate(0), reset = gate(1);
  const Value gated = linear_first ? reset * d.Gate(recurrent, 2) : Value(reset * h);
  const Value from_state = linear_first ? gated : MatMul(gated, d.Gate(d.recurrence, 2));
  const Value candidate = d.Activate(1, from_state + d.Gate(input, 2));
  return {(h - candidate) * update + candidate};
}

// The gates are: input, output, forget, candidate.
Values StepLstm(const Direction& d, Value input, const Values& states) {
  const Value sums = MatMul(states[0], d.recurrence) + input;
  const auto gate = [&](int64_t which, Value cell) {
    const Value sum = d.Gate(sums, which);
    return d.Activate(
        0, d.call.has(7) ? sum + cell * d.Gate(Pick(d.call.input(7), 0, d.index), which) : sum);
  };
  const Value admit = gate(0, states[1]);
  const Value kept = states[1] * (d.call.Flag("input_forget") ? 1.0 - admit : gate(2, states[1]));
  const Value cell = kept + admit * d.Activate(1, d.Gate(sums, 3));
  const Value emit = gate(1, cell);
  return {emit * d.activations[2](cell), cell};
}

// Runs over projected[steps, batch, gates * hidden]. Gives the last states, then all outputs.
Values RunDirection(const Cell& cell, const Direction& d, Value projected, Values states,
                    bool backwards) {
  Builder& b = projected.builder();
  const Size steps = SizeAlong(projected, 0), batch = SizeAlong(projected, 1);
  if (d.call.has(4)) CheckIndices(d.call.input(4), 0, steps);
  const Value lengths =
      d.call.has(4) ? Unsqueeze(Cast(d.call.input(4, 1), DType::kI32), 1) : Value();
  const Value outputs =
      Limited(Full(b, {projected.dtype(), {projected.dim(0), projected.dim(1), d.hidden}}, 0),
              {steps, batch});
  for (Value& state : states) {
    if (!projected.varies(1) && !state.varies(0)) continue;
    if (state.varies(0) || state.dim(0) != projected.dim(1))
      CheckEqual(SizeAlong(state, 0), batch, b);
    state = Limited(state, 0, batch, projected.dim(1));
  }
  if (d.call.wants(0)) states.push_back(outputs);
  states = Repeat(b, steps, states, [&](Value step, const Values& carried) {
    const Value time = backwards ? (steps - 1).As(DType::kI32, b) - step : step;
    Values next = cell.step(d, Gather(projected, time, 0), carried);
    Value output = next[0];
    if (lengths) {
      const Value active = Less(time, lengths);
      output = Select(active, output, 0.0);
      for (int i = 0; i < cell.states; ++i) next[i] = Select(active, next[i], carried[i]);
    }
    output = Unsqueeze(output, 0);
    if (d.call.wants(0))
      next.push_back(steps == 1 ? output : DynamicUpdate(carried.back(), 0, time, output));
    return next;
  });
  if (!d.call.wants(0)) states.push_back(outputs);
  return states;
}

Results DefineRecurrent(const Cell& cell, const Call& call) {
  const bool batch_first = call.Flag("layout");
  const auto time_major = [&](Value x) { return batch_first ? MoveAxis(x, 0, 1) : x; };
  const Value x = time_major(call.input(0, 3));
  // "foward" is how opset 1 spells its default.
  const std::string_view order =
      call.Choice("direction", {"forward", "reverse", "bidirectional", "foward"});
  const int64_t hidden = call.input(2, 3).dim(2), width = cell.gates * hidden;
  const std::vector<Activation> activations = ActivationsOf(call, cell.activations);
  const size_t each = cell.activations.size();
  Require(activations.size() >= each, "it needs {} activations for each direction", each);

  std::vector<Values> results(cell.states + 1);
  for (int64_t i = 0; i < (order == "bidirectional" ? 2 : 1); ++i) {
    const auto own = activations.begin() + (activations.size() >= 2 * each ? i * each : 0);
    Direction direction{
        call, i, hidden, Transpose(Pick(call.input(2), 0, i), {1, 0}), {}, {own, own + each}};
    // The inputs of all steps take one matrix product.
    Value projected = MatMul(x, Transpose(Pick(call.input(1, 3), 0, i), {1, 0}));
    if (call.has(3)) {
      const Values biases = SplitBySizes(Pick(call.input(3, 2), 0, i), 0, {width, width});
      if (call.Flag("linear_before_reset") && cell.step == StepGru)
        direction.recurrent_bias = biases[1];
      projected = projected + (direction.recurrent_bias ? biases[0] : biases[0] + biases[1]);
    }
    Values states;
    for (int input = 5; input < 5 + cell.states; ++input) {
      states.push_back(call.has(input) ? Pick(time_major(call.input(input, 3)), 0, i)
                                       : Full(call.b(), {x.dtype(), {x.dim(1), hidden}}, 0));
    }
    states = RunDirection(cell, direction, projected, states, i == 1 || order == "reverse");
    for (size_t k = 0; k < states.size(); ++k) results[k].push_back(states[k]);
  }
  const Value y = Stack(results.back(), 1);
  Results outputs = batch_first ? MoveAxis(y, 2, 0) : y;
  for (int k = 0; k < cell.states; ++k) outputs.emplace_back(time_major(Stack(results[k], 0)));
  return outputs;
}

auto LayerOf(Cell cell) {
  return [cell = std::move(cell)](const Call& call) { return DefineRecurrent(cell, call); };
}

}  // namespace

Operators RecurrentOperators() {
  return {
      {"GRU", 1, LayerOf({3, 1, {"Sigmoid", "Tanh"}, StepGru})},
      {"LSTM", 1, LayerOf({4, 2, {"Sigmoid", "Tanh", "Tanh"}, StepLstm})},
      {"RNN", 1, LayerOf({1, 1, {"Tanh"}, StepRnn})},
  };
}

}  // namespace ingot::onnx_import
