// LSTM, RNN and SVDF layers. Their state tensors are variables, which outlive a run.
#include <algorithm>
#include <cmath>

#include "passes/import/regions.h"
#include "passes/import/sized_idioms.h"
#include "passes/import/tflite/operator.h"
#include "passes/ir/fixed_math.h"

namespace ingot::tflite {
namespace {

// One step of a layer: from x[batch, inputs] and its states, the next states. The first of these is
// also the step's output.
using Cell = std::function<std::vector<Value>(Value x, std::vector<Value> states)>;

// Runs `cell` over `x`, which has a time axis unless its rank is 2, and stores the last states.
Value Unfold(Operator& op, Value x, const std::vector<int>& state_inputs, bool time_major,
             bool backward, const Cell& cell) {
  op.Require(x.rank() == 2 || x.rank() == 3, "the input must have 2 or 3 axes");
  const int time = time_major || x.rank() == 2 ? 0 : 1;
  const Value sequence = x.rank() == 2 ? Unsqueeze(x, 0) : x;
  if (sequence.varies(1 - time)) RefuseSizes("the batch of a layer that has a state", x);
  const Size steps = SizeAlong(sequence, time);
  const int64_t batch = sequence.dim(1 - time);
  std::vector<Value> carried;
  for (const int input : state_inputs) carried.push_back(Reshape(op.In(input), {batch, -1}));
  Shape shape = sequence.shape();
  shape[2] = carried[0].dim(1);
  carried.push_back(Limited(Full(op.builder(), {carried[0].dtype(), shape}, 0), time, steps));

  carried = Repeat(op.builder(), steps, carried, [&](Value step, std::vector<Value> states) {
    const Value at = backward ? (steps - 1).As(DType::kI32, op.builder()) - step : step,
                outputs = states.back();
    states.pop_back();
    states = cell(Gather(sequence, at, time), states);
    const Value output = Unsqueeze(states[0], time);
    states.push_back(steps == 1 ? output : DynamicUpdate(outputs, time, at, output));
    return states;
  });
  for (size_t i = 0; i < state_inputs.size(); ++i) op.SetState(state_inputs[i], carried[i]);
  return x.rank() == 2 ? Squeeze(carried.back(), 0) : carried.back();
}

// The dense layer `weights`[outputs, inputs] on `x`.
Value Projected(Value x, Value weights) { return MatMul(x, Transpose(weights, {1, 0})); }

// Where one direction of an LSTM finds its inputs. Gates come in the file's order.
struct LstmInputs {
  enum Gate { kInput, kForget, kCell, kOutput };
  int weights = 1, hidden = 18, norms = 20;

  int Direct(int gate) const { return weights + gate; }
  int Recurrent(int gate) const { return weights + 4 + gate; }
  int Peephole(int gate) const { return weights + 8 + std::min(gate, 2); }
  int Bias(int gate) const { return weights + 11 + gate; }
  int Projection() const { return weights + 15; }
  int ProjectionBias() const { return weights + 16; }
  int cell() const { return hidden + 1; }
};

Value Clipped(Value x, float limit) { return limit > 0 ? Clamp(x, -limit, limit) : x; }

Cell FloatLstm(const Operator& op, LstmInputs in) {
  using enum LstmInputs::Gate;
  if (op.Flag("diagonal")) op.Unsupported("diagonal recurrent weights");
  // Without an input gate of its own, the layer uses 1 - forget.
  const int first = op.Has(in.Direct(kInput)) ? kInput : kForget;
  std::vector<Value> direct, recurrent;
  for (int gate = first; gate <= kOutput; ++gate) {
    direct.push_back(op.Floats(in.Direct(gate)));
    recurrent.push_back(op.Floats(in.Recurrent(gate)));
  }
  return [&op, in, first, direct = Concat(direct, 0), recurrent = Concat(recurrent, 0)](
             Value x, std::vector<Value> states) -> std::vector<Value> {
    const Value from_x = Projected(x, direct);
    const Value sums = from_x + Projected(states[0], recurrent);
    const auto gate = [&](int index, Value cell) {
      Value y = Slice(sums, 1, (index - first) * cell.dim(1), cell.dim(1));
      if (index != kCell && op.Has(in.Peephole(index)))
        y = y + cell * op.Floats(in.Peephole(index));
      if (op.Has(in.norms + index)) {
        y = Normalize(y, {1}, y.builder().Literal(DType::kF32, 1e-8));
        y = y * op.Floats(in.norms + index);
      }
      return y + op.Floats(in.Bias(index));
    };
    const Value forget = Sigmoid(gate(kForget, states[1]));
    const Value admit = first == kInput ? Sigmoid(gate(kInput, states[1])) : 1 - forget;
    const Value fresh = admit * op.Activated(gate(kCell, states[1]));
    const Value cell = Clipped(forget * states[1] + fresh, op.Option<float>("cell_clip"));
    const Value shown = Sigmoid(gate(kOutput, cell));
    Value hidden = shown * op.Activated(cell);
    if (!op.Has(in.Projection())) return {hidden, cell};
    hidden = Projected(hidden, op.Floats(in.Projection()));
    if (op.Has(in.ProjectionBias())) hidden = hidden + op.Floats(in.ProjectionBias());
    return {Clipped(hidden, op.Option<float>("projection_clip")), cell};
  };
}

// All four gates of an integer LSTM as one dense layer, which gives Q3 int16. The three that take
// the logistic function come first.
struct IntegerGates {
  Value weights;
  op::QConv layer{.result = DType::kI16};

  IntegerGates(const Operator& op, const LstmInputs& in, bool recurrent) {
    using enum LstmInputs::Gate;
    const Affine x = op.InAffine(recurrent ? in.hidden : 0);
    layer.accumulator = x.dtype == DType::kI16 ? DType::kI64 : DType::kI32;
    layer.values = {.input_zero = x.zero_point, .output = Affine{DType::kI16}.Limited({})};
    std::vector<Value> parts;
    for (const int gate : {kInput, kForget, kOutput, kCell}) {
      const int input = recurrent ? in.Recurrent(gate) : in.Direct(gate);
      const Affine w = op.InAffine(input);
      if (w.zero_point != 0) op.Unsupported("asymmetric weights");
      const int64_t units = parts.emplace_back(op.In(input, 2)).dim(0);
      auto& rescales = layer.values.output.rescales;
      rescales.insert(rescales.end(), units, RescaleOf(double{x.scale * w.scale} * 4096));
      const Shape bias =
          recurrent ? Shape(units)
                    : op.scope().context().RequireConstant(op.In(in.Bias(gate)), "a bias").ToInts();
      layer.values.bias.insert(layer.values.bias.end(), bias.begin(), bias.end());
    }
    weights = Concat(parts, 0);
  }

  Value Of(Value x) const { return QuantizedDense(x, weights, layer); }
};

Value ClampedToInt16(Value x) { return Clamp(x, INT16_MIN, INT16_MAX); }

// tanh of an int16 cell state whose unit is 2^power.
Value TanhOfCell(Value cell, int power) {
  const int shift = std::clamp(power + 12, -30, 14);
  const auto number = [&](double value) { return cell.builder().Scalar(DType::kI32, value); };
  cell = cell * number(std::ldexp(3, std::max(shift, 0)));
  cell = cell + number(shift < 0 ? std::ldexp(1, -shift - 1) : 0);
  const Value tanh = fixed::Tanh16(fixed::Right(cell, number(std::max(-shift, 0))));
  return Cast(Cast(tanh, DType::kI16), DType::kI32);
}

Cell IntegerLstm(const Operator& op, LstmInputs in) {
  using enum LstmInputs::Gate;
  if (!op.Has(in.Direct(kInput)) || op.Has(in.Peephole(kForget)) || op.Has(in.Projection()) ||
      op.Has(in.norms + kForget) || op.Flag("diagonal")) {
    op.Unsupported("integers and coupled gates, peepholes, a projection or layer normalisation");
  }
  constexpr int8_t kUnstated = 0, kTanh = 4;
  if (const auto activation = op.Option<int8_t>("activation");
      activation != kUnstated && activation != kTanh)
    op.Unsupported("integers and an activation other than tanh");
  const Affine hidden = op.InAffine(in.hidden), cell = op.InAffine(in.cell());
  op.Require(cell.dtype == DType::kI16, "the cell state must be int16");
  const double clip = op.Option<float>("cell_clip") / double{cell.scale};
  const int64_t limit = std::min<int64_t>(TruncateToInt(clip), INT16_MAX);
  return [=, direct = IntegerGates(op, in, false), recurrent = IntegerGates(op, in, true)](
             Value x, std::vector<Value> states) -> std::vector<Value> {
    const int64_t units = states[1].dim(1);
    const Value from_x = direct.Of(x);
    const Value from_hidden = recurrent.Of(states[0]);
    const auto sum = [&](int first, int count) {
      const auto part = [&](Value all) {
        return Cast(Slice(all, 1, first * units, count * units), DType::kI32);
      };
      const Value a = part(from_x);
      return ClampedToInt16(a + part(from_hidden)) * 3;
    };
    // Both functions give values that int16 holds, and what is stored narrow has a known range.
    const Value gates = Cast(fixed::Logistic16(sum(0, 3)), DType::kI16);
    const auto gated = [&](int gate, Value y) {
      return Cast(Slice(gates, 1, gate * units, units), DType::kI32) * y;
    };
    const Value candidate = Cast(Cast(fixed::Tanh16(sum(3, 1)), DType::kI16), DType::kI32);
    const Value fresh =
        ClampedToInt16(Rescaled(gated(0, candidate), {RescaleOf(0x1p-30 / cell.scale)}));
    const Value kept = Rescaled(gated(1, Cast(states[1], DType::kI32)), {RescaleOf(0x1p-15)});
    Value next = ClampedToInt16(ClampedToInt16(kept) + fresh);
    if (clip > 0) {
      const Value low = x.builder().Scalar(DType::kI32, -limit);
      next = Clamp(next, low, x.builder().Scalar(DType::kI32, limit));
    }
    next = Cast(next, DType::kI16);
    const int power = static_cast<int>(std::lround(std::log2(cell.scale)));
    const Value shown = gated(2, TanhOfCell(Cast(next, DType::kI32), power));
    return {Requantized(shown, hidden.Limited({RescaleOf(0x1p-30 / hidden.scale)}), hidden.dtype),
            next};
  };
}

Value RunLstm(Operator& op, LstmInputs in, bool time_major, bool backward) {
  const Cell cell = IsFloat(op.In(0).dtype()) ? FloatLstm(op, in) : IntegerLstm(op, in);
  return Unfold(op, op.In(0), {in.hidden, in.cell()}, time_major, backward, cell);
}

Value Lstm(Operator& op) {
  if (op.Flag("basic")) op.Unsupported("the basic kernel");
  return RunLstm(op, {}, op.Flag("time_major"), /*backward=*/false);
}

Value SetDirections(Operator& op, Value forward, Value backward) {
  if (op.Flag("merge")) return Concat({forward, backward}, -1);
  op.SetOut(1, backward);
  return forward;
}

Value BidirectionalLstm(Operator& op) {
  constexpr int kAuxiliary = 39, kNoNorms = 48;
  if (op.Has(kAuxiliary)) op.Unsupported("an auxiliary input");
  const bool time_major = op.Flag("time_major", true);
  const Value forward = RunLstm(op, {1, 35, kNoNorms}, time_major, /*backward=*/false);
  return SetDirections(op, forward, RunLstm(op, {18, 37, kNoNorms}, time_major, /*backward=*/true));
}

// From input `first` come the weights, recurrent weights, bias and state.
Value RunRnn(Operator& op, int first, bool backward) {
  const Cell cell = [&](Value x, std::vector<Value> states) {
    Value y = Projected(x, op.Floats(first));
    y = y + op.Floats(first + 2);
    return std::vector{op.Activated(y + Projected(states[0], op.Floats(first + 1)))};
  };
  return Unfold(op, op.In(0), {first + 3}, op.Flag("time_major"), backward, cell);
}

Value Rnn(Operator& op) { return RunRnn(op, 1, /*backward=*/false); }

Value BidirectionalRnn(Operator& op) {
  if (op.Has(9)) op.Unsupported("an auxiliary input");
  const Value forward = RunRnn(op, 1, /*backward=*/false);
  return SetDirections(op, forward, RunRnn(op, 5, /*backward=*/true));
}

// Each filter remembers its last few responses to the input; each unit sums `rank` filters,
// weighted over that memory.
Value Svdf(Operator& op) {
  enum { kInput, kFeatureWeights, kTimeWeights, kBias, kState };
  const Value x = op.In(kInput, 2);
  const int64_t batch = x.dim(0), rank = op.Option<int32_t>("rank");
  const int64_t filters = op.In(kTimeWeights, 2).dim(0), memory = op.In(kTimeWeights).dim(1);
  op.Require(rank > 0 && filters % rank == 0, "the rank must divide the number of filters");
  // The state starts uniform, so its layout is ours: oldest first, which makes ageing one move.
  const auto remember = [&](Value responses) {
    const Value older = Slice(Reshape(op.In(kState), {memory, batch, filters}), 0, 1, memory - 1);
    const Value state = Concat({older, Unsqueeze(responses, 0)}, 0);
    op.SetState(kState, state);
    return state;
  };
  const auto sum_units = [&](Value state, Value weights) {
    const Value terms = state * Cast(Unsqueeze(Transpose(weights, {1, 0}), 1), state.dtype());
    return Reduce(Reshape(terms, {memory, batch, filters / rank, rank}), Combine::kSum, {0, 3},
                  /*keep_dims=*/false);
  };
  if (IsFloat(x.dtype())) {
    const Value state = remember(MatMul(x, Transpose(op.Floats(kFeatureWeights), {1, 0})));
    const Value sum = sum_units(state, op.Floats(kTimeWeights));
    return op.Activated(op.Has(kBias) ? sum + op.Floats(kBias) : sum);
  }

  const Affine in = op.InAffine(kInput), held = op.InAffine(kState), out = op.OutAffine();
  // The reference limits a response before it adds the zero point, which may then wrap.
  const Requantize response = Affine{held.dtype}.Limited(
      {RescaleOf(in.scale * op.InAffine(kFeatureWeights).scale / held.scale)});
  const op::QConv features{.result = held.dtype,
                           .values = {in.zero_point, 0, Shape(filters), response}};
  Value responses = QuantizedDense(x, op.In(kFeatureWeights, 2), features);
  if (held.zero_point != 0)
    responses = responses + op.builder().Scalar(held.dtype, held.zero_point);
  const Value stored = remember(responses);
  const Value state =
      held.zero_point == 0 ? Cast(stored, DType::kI32) : Centered(stored, held.zero_point);
  Value sum = sum_units(state, op.In(kTimeWeights));
  if (op.Has(kBias)) sum = sum + op.In(kBias);
  const Rescale rescale = RescaleOf(held.scale * op.InAffine(kTimeWeights).scale / out.scale);
  return Requantized(sum, out.Limited({rescale}), out.dtype);
}

}  // namespace

std::span<const Row> RecurrentRows() {
  constexpr Types kLstm = kFloat | Only(DType::kI8) | Only(DType::kI16);
  constexpr std::string_view kPlainIntegers =
      "Integers: no coupled gates, peepholes, projection or layer normalisation";
  static constexpr Row kRows[] = {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", kFloat, BidirectionalLstm,
       "activation cell_clip projection_clip? merge time_major asymmetric?", "No auxiliary input"},
      {"BIDIRECTIONAL_SEQUENCE_RNN", kFloat, BidirectionalRnn,
       "time_major activation merge asymmetric?", "No auxiliary input"},
      {"LSTM", kFloat, Lstm, "activation cell_clip projection_clip? basic asymmetric?",
       "The full kernel"},
      {"RNN", kFloat, Rnn, "activation asymmetric?"},
      {"SVDF", kFloat | Only(DType::kI8), Svdf, "rank activation? asymmetric?"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", kLstm, Lstm,
       "activation cell_clip projection_clip? time_major asymmetric? diagonal", kPlainIntegers},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", kFloat, Rnn, "time_major activation asymmetric?"},
  };
  return kRows;
}

}  // namespace ingot::tflite
