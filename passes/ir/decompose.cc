#include "passes/ir/decompose.h"

#include "passes/ir/integer_ops.h"
#include "passes/ir/print.h"
#include "passes/ir/routines.h"
#include "passes/ir/windows.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

Value DecomposeSoftmax(const op::Softmax& softmax, Value x) {
  // Subtracting the maximum keeps Exp from overflowing.
  const Value e = Exp(x - Reduce(x, Combine::kMax, {softmax.axis}));
  return e / Reduce(e, Combine::kSum, {softmax.axis});
}

Value DecomposeNormalize(const op::Normalize& normalize, Value x, Value epsilon) {
  const std::vector<int64_t> axes(normalize.axes.begin(), normalize.axes.end());
  if (normalize.center) x = x - Mean(x, axes);
  return x * (1.0 / Sqrt(Mean(x * x, axes) + epsilon));
}

Value DecomposeQuantize(const op::Quantize& quantize, Value x) {
  const auto& [to, rounding] = quantize;
  const auto number = [&](float value) { return x.builder().Scalar(DType::kF32, value); };
  x = rounding == Rounding::kNear ? x * number(1 / to.scale) : x / number(to.scale);
  x = Apply(rounding == Rounding::kTiesAway ? Fn::kRoundAway : Fn::kRoundEven, x);
  return Saturated(x + number(static_cast<float>(to.zero_point)), to.dtype);
}

Value DecomposeDequantize(const Affine& from, Value x) {
  const Value steps = Cast(Centered(x, from.zero_point), DType::kF32);
  return steps * x.builder().Scalar(DType::kF32, from.scale);
}

Value DecomposeQConv(const op::QConv& conv, Value x, Value weights) {
  Builder& b = x.builder();
  const op::QConv::Values& q = conv.values;
  x = Cast(Centered(x, q.input_zero), conv.accumulator);
  weights = Cast(q.weight_zero == 0 ? weights : Centered(weights, q.weight_zero), conv.accumulator);
  const Value products = b.Add(op::Conv{conv.window, conv.groups}, {x, weights});
  const Value sum = products + b.Ints(conv.accumulator, q.bias);
  return conv.raw ? sum : Requantized(sum, q.output, conv.result);
}

Value DecomposeQAdd(const op::QAdd& add, Value a, Value b) {
  const auto aligned = [&](Value x, int32_t zero, Rescale rescale) {
    return Rescaled(Centered(x, zero) * static_cast<double>(int64_t{1} << add.left_shift),
                    {rescale});
  };
  const Value first = aligned(a, add.values.zero_a, add.values.rescale_a);
  const Value second = aligned(b, add.values.zero_b, add.values.rescale_b);
  return Requantized(add.subtract ? first - second : first + second, add.values.output, a.dtype());
}

Value DecomposeQMul(const op::QMul& mul, Value a, Value b) {
  const Value first = Centered(a, mul.values.zero_a);
  return Requantized(first * Centered(b, mul.values.zero_b), mul.values.output, mul.result);
}

Value DecomposeQAveragePool(const op::QAveragePool& pool, Value x) {
  Builder& b = x.builder();
  const Value sum = b.Add(op::Pool{pool.window, Combine::kSum}, {Cast(x, DType::kI32)});
  const Value count = WindowCounts(b, x.shape(), pool.window, DType::kI32, x);
  const Value half = count / 2.0;
  const Value negative_half = -half;
  const Value mean = (sum + Select(Greater(sum, 0.0), half, negative_half)) / count;
  const Value min = b.Scalar(DType::kI32, pool.values.min);
  return Cast(Clamp(mean, min, b.Scalar(DType::kI32, pool.values.max)), x.dtype());
}

}  // namespace

Value Decompose(const Op& op, const std::vector<Value>& in) {
  const Overloaded definitions{
      [&](const op::Softmax& o) { return DecomposeSoftmax(o, in[0]); },
      [&](const op::Normalize& o) { return DecomposeNormalize(o, in[0], in[1]); },
      [&](const op::Quantize& o) { return DecomposeQuantize(o, in[0]); },
      [&](const op::Dequantize& o) { return DecomposeDequantize(o.format, in[0]); },
      [&](const op::Routine& o) { return DecomposeRoutine(o, in); },
      [&](const op::QConv& o) { return DecomposeQConv(o, in[0], in[1]); },
      [&](const op::QAdd& o) { return DecomposeQAdd(o, in[0], in[1]); },
      [&](const op::QMul& o) { return DecomposeQMul(o, in[0], in[1]); },
      [&](const op::QAveragePool& o) { return DecomposeQAveragePool(o, in[0]); },
      [&](const auto&) -> Value { Fail(code::kInternal, "{} is a primitive", Describe(op)); },
  };
  return std::visit(definitions, op);
}

}  // namespace ingot
