#include "passes/ir/integer_ops.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/ir/fixed_math.h"
#include "passes/ir/infer.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

Value ConsecutiveInts(Builder& b, DType type, int64_t first, int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return b.Ints(type, values);
}

Value RoundAway(Value x) { return Apply(Fn::kRoundAway, x); }

Value FlipSignBit(Value int8) { return Apply(Fn::kXor, int8, INT8_MIN); }

bool OnlyMoves(const Op& op) {
  const auto chooses = [](const auto* reduction) {
    return reduction &&
           (reduction->combine == Combine::kMax || reduction->combine == Combine::kMin);
  };
  return IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Broadcast, op::Concat, op::Pad,
                 op::Gather>(op) ||
         chooses(std::get_if<op::Pool>(&op)) || chooses(std::get_if<op::Reduce>(&op));
}

// 513 samples of `function` over the range of int16. Each is moved by half of the error that
// interpolating to the next one would make midway.
Value SampledTable(Builder& b, const Affine& from, const Affine& to, const Elementwise& function) {
  const auto real = [](const Affine& q, int stored) { return q.scale * (stored - q.zero_point); };
  const auto number = [&](float value) { return b.Scalar(DType::kF32, value); };
  const float first = real(from, INT16_MIN), last = real(from, INT16_MAX);
  const float step = (last - first) / 512;
  const float gain = 65536 / (real(to, INT16_MAX) - real(to, INT16_MIN));
  const auto sample = [&](Value x) { return function(x) * number(gain); };
  const Value points = ConsecutiveInts(b, DType::kF32, 0, 513) * number(step) + number(first);
  const Value here = RoundAway(sample(Slice(points, 0, 0, 512)));
  const Value chord = RoundAway((sample(Slice(points, 0, 1, 512)) + here) / 2);
  const Value midway = RoundAway(sample(Slice(points, 0, 0, 512) + number(step / 2)));
  const Value end = Reshape(RoundAway(sample(number(last))), {1});
  return Saturated(Concat({here - RoundAway((chord - midway) / 2), end}, 0), DType::kI16);
}

// A sampled table at the int32 `x`, which lies in the range of int16. Gives int32.
Value Interpolated(Value table, Value x) {
  const Value index = fixed::Right(x, 7) + 256;
  const Value low = Cast(Gather(table, index, 0), DType::kI32);
  const Value slope = Cast(Gather(table, index + 1, 0), DType::kI32) - low;
  return low + fixed::Right(slope * And(x, 127) + 64, 7);
}

// How far each element lies below the largest of its row.
Value BelowMax(Value x) {
  const Value max = Cast(Reduce(x, Combine::kMax, {-1}), DType::kI32);
  return max - Cast(x, DType::kI32);
}

// The exponent's argument for each of the 256 distances below an 8-bit row's maximum.
struct ExpArguments {
  Rescale rescale;
  int64_t radius;  // Greater distances would overflow, and their exponential counts as zero.
  Value q5, exp;

  ExpArguments(Builder& b, double input_scale)
      : rescale(RescaleOf(std::min<double>(std::ldexp(input_scale, 26), INT32_MAX))),
        radius(static_cast<int64_t>(std::min(std::ldexp(31, 26 - rescale.shift), 256.0))) {
    const Value distance = ConsecutiveInts(b, DType::kI32, 0, 256);
    q5 = Rescaled(-distance, {rescale});
    const Value in_range = LessEqual(distance, static_cast<double>(radius));
    exp = Select(in_range, fixed::ExpOfNegative(q5, 5), 0);
  }
};

// The sum of each row of Q0 values, as a Q12. It saturates where the reference overflows.
Value SumOfExps(Value exps) {
  // They are not negative, so two plain shifts round them.
  const Value q12 = fixed::Right(fixed::Right(exps, 11) + 1, 1);
  if (exps.dim(-1) < 4096) return Reduce(q12, Combine::kSum, {-1});
  return Saturated(Reduce(Cast(q12, DType::kI64), Combine::kSum, {-1}), DType::kI32);
}

Value SoftmaxOf8Bits(Value x, double input_scale, DType result) {
  const Value table = ExpArguments(x.builder(), input_scale).exp;
  const Value exps = Gather(table, BelowMax(x), 0);
  const fixed::Factor inverse = fixed::Reciprocal(SumOfExps(exps));
  const Value shift = 12 - 8 * SizeOf(result) - inverse.shift;
  Value share = fixed::RoundedRight(fixed::Mul(exps, inverse.multiplier), shift);
  if (x.dim(-1) >= 512) share = Select(Greater(shift, 31), 0, share);
  const auto lowest = static_cast<double>(LowestOf(result));
  return Cast(Min(share + lowest, static_cast<double>(HighestOf(result))), result);
}

Value SoftmaxOf16Bits(Value x, double input_scale) {
  Builder& b = x.builder();
  const Affine unit{DType::kI16, 2.0f / 65535, 0};
  const Value exp_table = SampledTable(b, {DType::kI16, 10.0f / 65535, INT16_MAX}, unit, Exp);
  const Value inverse_table = SampledTable(b, {DType::kI16, 1.0f / 65535, INT16_MIN}, unit,
                                           [](Value t) { return 1 / (1 + t); });
  const Value argument = Rescaled(-BelowMax(x), {RescaleOf(input_scale / (10.0 / 65535))});
  const Value exps = Interpolated(exp_table, Clamp(argument + INT16_MAX, INT16_MIN, INT16_MAX));
  const Value sum = Reduce(exps, Combine::kSum, {-1});
  const Value zeros = fixed::LeadingZeros(sum);
  const Value mantissa = fixed::RoundedRight(fixed::Left(sum, zeros - 1), 14) - 3 * 32768;
  const Value inverse = Interpolated(inverse_table, Min(mantissa, INT16_MAX));
  const Value product = exps * inverse;
  return Cast(Clamp(fixed::RoundedRight(product, 31 - zeros), 0, INT16_MAX), DType::kI16);
}

}  // namespace

int32_t Affine::Nearest(float real) const {
  const double stored = static_cast<double>(std::round(real / scale)) + zero_point;
  return static_cast<int32_t>(std::clamp(TruncateToInt(stored), LowestOf(dtype), HighestOf(dtype)));
}

Requantize Affine::Limited(std::vector<Rescale> rescales, float low, float high) const {
  return {std::move(rescales), zero_point, Nearest(low), Nearest(high)};
}

Value Saturated(Value x, DType type) {
  // Unlike Min and Max, the bare primitives turn a NaN into the lowest value.
  for (const auto& [fn, limit] : {std::pair(Fn::kMax, LowestOf(type)), {Fn::kMin, HighestOf(type)}})
    x = x.builder().Add(op::Map{fn}, {x, Operand(static_cast<double>(limit)).Beside(x)});
  return Cast(x, type);
}

Value Quantized(Value real, const Affine& to, Rounding rounding) {
  return real.builder().Add(op::Quantize{to, rounding}, {real});
}

Value Dequantized(Value x, const Affine& from) {
  return x.builder().Add(op::Dequantize{from}, {x});
}

Value ToInt8(Value stored) {
  if (!IsInteger(stored.dtype()) || SizeOf(stored.dtype()) != 1)
    Fail(code::kInvalidModel, "{} is not an 8-bit tensor", stored.type().ToString());
  if (stored.dtype() == DType::kI8) return stored;
  const Value unshifted = ThroughMoves(stored, [](Value x) -> Value {
    if (x.constant()) return FlipSignBit(Cast(x, DType::kI8));
    const Value flipped = x.As<op::Cast>() ? x.operand(0) : x;
    if (flipped.dtype() != DType::kI8 || !flipped.Is(Fn::kXor)) return {};
    return flipped.operand(1) == x.builder().Literal(DType::kI8, INT8_MIN) ? flipped.operand(0)
                                                                           : Value();
  });
  return unshifted ? unshifted : FlipSignBit(Cast(stored, DType::kI8));
}

Value FromInt8(Value int8, DType stored) {
  return stored == DType::kI8 ? int8 : Cast(FlipSignBit(int8), stored);
}

Value ThroughMoves(Value x, const std::function<Value(Value)>& replace) {
  int moves_left = 64;
  const std::function<Value(Value)> rebuild = [&](Value y) -> Value {
    if (y.constant() || !y.producer() || !OnlyMoves(y.producer()->op)) return replace(y);
    if (--moves_left < 0) return {};
    const Node node = *y.producer();
    std::vector<Value> operands;
    for (const ValueId id : node.operands) {
      const Value operand(&y.builder(), id);
      const bool is_index = node.as<op::Gather>() && !operands.empty();
      if (!operands.emplace_back(is_index ? operand : rebuild(operand))) return {};
    }
    const OriginScope origin(y);
    return y.builder().Add(node.op, operands);
  };
  return rebuild(x);
}

Value Converted(Value x, const Affine& from, const Affine& to) {
  if (from == to) return x;
  const Requantize output = to.Limited({RescaleOf(static_cast<double>(from.scale) / to.scale)});
  const auto convert = [&](Value v) {
    return Requantized(Centered(v, from.zero_point), output, to.dtype);
  };
  return SizeOf(to.dtype) == 1 ? Tabulated(x, convert) : convert(x);
}

Value Tabulated(Value x, const Elementwise& function) {
  if (SizeOf(x.dtype()) != 1) return function(x);
  const Value table = function(ConsecutiveInts(x.builder(), x.dtype(), LowestOf(x.dtype()), 256));
  return Lookup(x, table.constant().value().Load());
}

Value QuantizedFunction(Value x, const Affine& from, const Affine& to,
                        const Elementwise& function) {
  Builder& b = x.builder();
  if (x.dtype() == DType::kI16 && to.dtype == DType::kI16) {
    const Value table = SampledTable(b, from, to, function);
    return Cast(Interpolated(table, Cast(x, DType::kI32)), DType::kI16);
  }
  return Tabulated(x, [&](Value v) {
    const Value real = function(Dequantized(v, from));
    const Value steps = RoundAway(real * b.Scalar(DType::kF32, 1 / to.scale));
    return Saturated(steps + b.Scalar(DType::kF32, to.zero_point), to.dtype);
  });
}

Value QuantizedDense(Value rows, Value weights, op::QConv layer) {
  Shape shape = rows.shape();
  const int64_t depth = rows.dim(-1);
  shape.back() = weights.dim(0);
  layer.window = Window::Of({1, 1});
  // Axes that vary cannot be merged, but they can be the axes of an image.
  Shape pixels = WithoutUnitAxes({shape.begin(), shape.end() - 1});
  if (!rows.varies() || pixels.size() > 3) pixels = {-1};
  pixels.insert(pixels.begin(), 3 - pixels.size(), 1);
  pixels.push_back(depth);
  const Value image = Reshape(rows, pixels);
  const Value filters = Reshape(weights, {weights.dim(0), 1, 1, weights.dim(-1)});
  return Reshape(rows.builder().Add(std::move(layer), {image, filters}), shape);
}

Value QuantizedMatMul(Value a, Value b, op::QConv layer) {
  const Shape shape =
      InferTypes(op::MatMul{}, {{DType::kI32, a.shape()}, {DType::kI32, b.shape()}}).at(0).shape;
  const int64_t rows = a.dim(-2), depth = a.dim(-1), columns = b.dim(-1);
  if (b.elements() == depth * columns) {
    layer.values.bias.assign(columns, 0);
    const Value weights = Transpose(Reshape(b, {depth, columns}), {1, 0});
    return Reshape(QuantizedDense(a, weights, std::move(layer)), shape);
  }
  // Each matrix of the batch is one group of a convolution.
  const auto stack = [&](Value x) {
    Shape full(shape.begin(), shape.end() - 2);
    full.insert(full.end(), {x.dim(-2), x.dim(-1)});
    return Reshape(Broadcast(x, full), {-1, x.dim(-2), x.dim(-1)});
  };
  const Value left = Transpose(stack(a), {1, 0, 2});
  const Value right = Transpose(stack(b), {0, 2, 1});
  const int64_t groups = layer.groups = right.dim(0);
  layer.values.bias.assign(groups * columns, 0);
  const Value image = Reshape(left, {rows, groups * depth});
  const Value product = QuantizedDense(image, Reshape(right, {-1, depth}), std::move(layer));
  return Reshape(Transpose(Reshape(product, {rows, groups, columns}), {1, 0, 2}), shape);
}

op::QAdd QuantizedAdd(const Affine& a, const Affine& b, const Affine& to) {
  const int left_shift = SizeOf(to.dtype) == 1 ? 20 : 15;
  const double common = 2.0 * std::max(a.scale, b.scale);
  const Rescale output = RescaleOf(common / std::ldexp(static_cast<double>(to.scale), left_shift));
  return {.left_shift = left_shift,
          .values = {a.zero_point, b.zero_point, RescaleOf(a.scale / common),
                     RescaleOf(b.scale / common), to.Limited({output})}};
}

Value QuantizedSum(Value x, const Affine& from, const Affine& to, const std::vector<int64_t>& axes,
                   bool mean) {
  if (std::ranges::any_of(axes, [&](int64_t axis) { return x.varies(axis); })) {
    // The count is in the rescale, which is a constant.
    const Value real = Dequantized(x, from);
    return Quantized(mean ? Mean(real, axes) : Reduce(real, Combine::kSum, axes), to,
                     Rounding::kTiesAway);
  }
  const Value sum = Reduce(Cast(x, DType::kI32), Combine::kSum, axes);
  const int64_t count = x.elements() / std::max<int64_t>(sum.elements(), 1);
  Rescale rescale = RescaleOf(static_cast<double>(from.scale) / to.scale);
  if (mean && count > 0) {
    const int shift = std::min<int>(std::bit_width<uint64_t>(count) - 1, 31 + rescale.shift);
    rescale = {static_cast<int32_t>((int64_t{rescale.multiplier} << shift) / count),
               rescale.shift - shift};
  }
  const Value centered = Centered(sum, static_cast<int32_t>(count * from.zero_point));
  return Requantized(centered, to.Limited({rescale}), to.dtype);
}

Affine SoftmaxAffine(DType input, DType result) {
  if (input == DType::kI16) return {result, 1.0f / 32768, 0};
  return {result, std::ldexp(1.0f, -8 * SizeOf(result)), static_cast<int32_t>(LowestOf(result))};
}

Value QuantizedSoftmax(Value x, double input_scale, DType result) {
  if (x.dtype() == DType::kI16) return SoftmaxOf16Bits(x, input_scale);
  return SoftmaxOf8Bits(x, input_scale, result);
}

Value QuantizedLogSoftmax(Value x, double input_scale) {
  Builder& b = x.builder();
  const ExpArguments arguments(b, input_scale);
  const Value distance = BelowMax(x);
  const Value log = fixed::LogOfSum(SumOfExps(Gather(arguments.exp, distance, 0)));
  // The distance at which the difference below would overflow.
  const Rescale inverse =
      RescaleOf(std::ldexp(1, 31 - arguments.rescale.shift) / arguments.rescale.multiplier);
  const Value overflow = -Rescaled(log + INT32_MIN, {inverse});
  const Value limit = Min(overflow, b.Scalar(DType::kI32, arguments.radius + 1));
  const Value steps = fixed::RoundedRight(Gather(arguments.q5, distance, 0) - log, 22) + INT8_MAX;
  return Saturated(Select(Less(distance, limit), steps, INT8_MIN), DType::kI8);
}

}  // namespace ingot
