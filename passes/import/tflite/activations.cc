// Functions of one tensor, and conversions between element types.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/import/tflite/operator.h"
#include "passes/ir/checks.h"
#include "passes/ir/fixed_math.h"

namespace ingot::tflite {
namespace {

// On integers, a table of the function of real numbers.
Value OfReals(Operator& op, const Elementwise& function) {
  if (!op.IsQuantized()) return function(op.In(0));
  return QuantizedFunction(op.In(0), op.InAffine(), op.OutAffine(), function);
}

template <Fn kFn>
Value Unary(Operator& op) {
  return OfReals(op, [](Value x) { return Apply(kFn, x); });
}

// On integers, `steps` maps the int32 distance from the zero point to that of the result.
Value OfSteps(Operator& op, const Elementwise& steps) {
  const Affine in = op.InAffine(), out = op.OutAffine();
  return Tabulated(op.In(0), [&](Value x) {
    return Saturated(Centered(steps(Centered(x, in.zero_point)), -out.zero_point), out.dtype);
  });
}

// The ratio of the scales, divided in float32 as most reference kernels do.
Rescale ScaleRatio(const Operator& op) {
  return RescaleOf(op.InAffine().scale / op.OutAffine().scale);
}

Value Rectified(Operator& op, float low, float high) {
  const Value x = op.In(0);
  if (!op.IsQuantized()) return std::isinf(high) ? Relu(x) : Clamp(x, low, high);
  const Affine in = op.InAffine(), out = op.OutAffine();
  const Requantize output = out.Limited({ScaleRatio(op)}, low, high);
  if (in == out) {
    const Value min = op.builder().Scalar(out.dtype, output.min);
    return Clamp(x, min, op.builder().Scalar(out.dtype, output.max));
  }
  return Tabulated(
      x, [&](Value v) { return Requantized(Centered(v, in.zero_point), output, out.dtype); });
}

Value LeakyRelu(Operator& op) {
  const float alpha = op.Option<float>("alpha");
  if (!op.IsQuantized()) {
    const Value x = op.In(0), below = x * op.builder().Scalar(x.dtype(), alpha);
    return Select(Greater(x, 0), x, below);
  }
  const Rescale slope = RescaleOf(std::abs(op.InAffine().scale * alpha / op.OutAffine().scale));
  return OfSteps(op, [&](Value x) {
    const Value above = Rescaled(x, {ScaleRatio(op)});
    const Value below = alpha < 0 ? -Rescaled(x, {slope}) : Rescaled(x, {slope});
    return Select(Less(x, 0), below, above);
  });
}

Value AbsoluteValue(Operator& op) {
  if (!op.IsQuantized()) return Abs(op.In(0));
  return OfSteps(op, [&](Value x) { return Rescaled(Abs(x), {ScaleRatio(op)}); });
}

// Integers have no NaN, so the root of a negative one fails the run, as in the reference.
void CheckNotNegative(Operator& op) {
  const Affine in = op.InAffine();
  if (in.zero_point > LowestOf(in.dtype) && op.In(0).elements() > 0)
    CheckAll(GreaterEqual(op.In(0), static_cast<double>(in.zero_point)), Fault::kDomain);
}

// Unlike the other functions, the reference rounds this one down.
Value SquareRoot(Operator& op) {
  if (!op.IsQuantized()) return Sqrt(op.In(0));
  CheckNotNegative(op);
  return OfSteps(op, [&](Value x) {
    const Value real = Cast(x, DType::kF32);
    const Value root = Sqrt(real * op.builder().Scalar(DType::kF32, op.InAffine().scale));
    const Value steps = root / op.builder().Scalar(DType::kF32, op.OutAffine().scale);
    return Cast(Min(UINT16_MAX, steps), DType::kI32);
  });
}

Value Logarithm(Operator& op) {
  if (!op.IsQuantized()) return Log(op.In(0));
  const Affine out = op.OutAffine();
  const float lowest = out.scale * static_cast<float>(LowestOf(out.dtype) - out.zero_point);
  return OfReals(op, [&](Value x) {
    const Value log = Log(x);
    return Select(Greater(x, 0), log, lowest);
  });
}

Value Rsqrt(Operator& op) {
  if (!op.IsQuantized()) return 1 / Sqrt(op.In(0));
  CheckNotNegative(op);
  const Rescale rescale = RescaleOf(1.0 / (std::sqrt(op.InAffine().scale) * op.OutAffine().scale));
  return OfSteps(op, [&](Value x) {
    constexpr int kExtraBits = 20;
    Builder& b = op.builder();
    const fixed::Factor inverse = fixed::InverseSqrt(x);
    const Value root =
        fixed::Times(b.Literal(DType::kI32, 1), {inverse.multiplier, inverse.shift + kExtraBits});
    const Value steps = fixed::Times(root, {b.Scalar(DType::kI32, rescale.multiplier),
                                            b.Scalar(DType::kI32, rescale.shift - kExtraBits)});
    return Select(Greater(x, 0), steps, UINT16_MAX);
  });
}

// x * relu6(x + 3) / 6, in 16-bit fixed point.
Value HardSwishSteps(Value x, float input_scale, float output_scale) {
  const auto narrow = [](Rescale r) {
    return static_cast<double>(
        std::min<int64_t>((int64_t{r.multiplier} + 0x8000) >> 16, INT16_MAX));
  };
  const float fine_scale = input_scale / 128;
  const Rescale output = RescaleOf(fine_scale / output_scale);
  const Rescale gate = RescaleOf(fine_scale / (3.0f / 32768));
  const Value fine = Cast(x * 128, DType::kI16);
  Value ramp = fixed::Mul(fixed::SaturatedLeft(fine, gate.shift - 1), narrow(gate));
  ramp = gate.shift > 0 ? fixed::SaturatedLeft(ramp, 1) : fixed::RoundedRight(ramp, -gate.shift);
  ramp = fixed::Right(Cast(ramp, DType::kI32) + 32768, 1);
  const Value product = ramp * Cast(fixed::Mul(fine, narrow(output)), DType::kI32) / 32768;
  return fixed::RoundedRight(fixed::SaturatedLeft(product, output.shift), -output.shift);
}

Value HardSwish(Operator& op) {
  if (!op.IsQuantized() || op.In(0).dtype() == DType::kI16) {
    return OfReals(op, [](Value x) { return x * Clamp(x + 3, 0, 6) * (1.0 / 6); });
  }
  return OfSteps(
      op, [&](Value x) { return HardSwishSteps(x, op.InAffine().scale, op.OutAffine().scale); });
}

// The logistic function or tanh on int8, whose result has `bits` fractional bits.
Value Squashed8(Operator& op, Value (*function)(Value), int bits, int32_t zero_point) {
  const Affine in = op.InAffine();
  const Rescale to_q4 = RescaleOf(std::ldexp(double{in.scale}, 27));
  const double radius = std::floor(std::min(std::ldexp(15, 27 - to_q4.shift), 256.0));
  return Tabulated(op.In(0), [&](Value stored) {
    const Value x = Centered(stored, in.zero_point);
    Value y = fixed::RoundedRight(function(Rescaled(x, {to_q4})), 31 - bits) + zero_point;
    y = Select(GreaterEqual(x, radius), INT8_MAX, y);
    return Saturated(Select(LessEqual(x, -radius), INT8_MIN, y), DType::kI8);
  });
}

// The same on int16. Scales from 2^-12 to 2^`highest_power` that are powers of two are exact.
Value Squashed16(Operator& op, Value (*function)(Value), int highest_power) {
  const double scale = op.InAffine().scale, power = std::round(std::log2(scale));
  double multiplier = scale * 4096 * 3;
  int shift = 0;
  if (std::abs(std::log2(scale) - power) < 1e-3 && power >= -12 && power <= highest_power) {
    multiplier = std::ldexp(3, static_cast<int>(power) + 12);
  } else {
    for (; multiplier <= INT16_MAX / 2.0 && shift <= 30; ++shift) multiplier *= 2;
  }
  const auto number = [&](double value) { return op.builder().Scalar(DType::kI32, value); };
  Value x = Cast(op.In(0), DType::kI32);
  x = x * number(std::min<double>(multiplier, UINT16_MAX));
  x = x + number(std::ldexp(1, shift - 1));
  return Cast(function(fixed::Right(x, number(shift))), DType::kI16);
}

Value Logistic(Operator& op) {
  const DType type = op.InInfo(0).dtype();
  if (type == DType::kI8) return Squashed8(op, fixed::Logistic, 8, INT8_MIN);
  return type == DType::kI16 ? Squashed16(op, fixed::Logistic16, -12) : OfReals(op, Sigmoid);
}

Value HyperbolicTangent(Operator& op) {
  const DType type = op.InInfo(0).dtype();
  if (type == DType::kI8) return Squashed8(op, fixed::Tanh, 7, 0);
  return type == DType::kI16 ? Squashed16(op, fixed::Tanh16, -11) : OfReals(op, Tanh);
}

Value Elu(Operator& op) {
  return OfReals(op, [&](Value x) {
    const Value below = op.IsQuantized() ? Exp(x) - 1 : Apply(Fn::kExpm1, x);
    return Select(Less(x, 0), below, x);
  });
}

Value Gelu(Operator& op) {
  return OfReals(op, [&](Value x) {
    const Value odd = op.Flag("approximate")
                          ? Tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
                          : Apply(Fn::kErf, x * std::sqrt(0.5));
    const Value gate = odd + 1;
    return x * 0.5 * gate;
  });
}

Value Sign(Operator& op) {
  const Value x = op.In(0), positive = Cast(Greater(x, 0), x.dtype());
  return positive - Cast(Less(x, 0), x.dtype());
}

Value SoftmaxOperator(Operator& op) {
  const Value x = op.In(0);
  const float beta = op.Option<float>("beta");
  if (IsFloat(x.dtype())) return Softmax(beta == 1 ? x : x * beta, -1);
  const DType result = op.OutAffine().dtype;
  op.Require(SizeOf(result) <= 2, "a quantised result must have 8 or 16 bits");
  return QuantizedSoftmax(x, double{op.InAffine().scale} * beta, result);
}

Value LogSoftmax(Operator& op) {
  if (op.IsQuantized()) return QuantizedLogSoftmax(op.In(0), op.InAffine().scale);
  const Value x = op.In(0) - Reduce(op.In(0), Combine::kMax, {-1});
  return x - Log(Reduce(Exp(x), Combine::kSum, {-1}));
}

Value QuantizeOperator(Operator& op) {
  const Value x = op.In(0);
  if (!IsFloat(x.dtype())) return Converted(x, op.InAffine(), op.OutAffine());
  const TensorInfo& out = op.OutInfo();
  if (out.packed_bits() > 0 || out.blocks)
    op.Unsupported("a result narrower than a byte, or in blocks");
  if (out.scales.size() <= 1) return Quantized(x, op.OutAffine(), Rounding::kTiesAway);
  const Value steps = Apply(Fn::kRoundAway, x / ScalesOf(op.builder(), out, x.rank()));
  return Saturated(steps + Cast(ZeroPointsOf(op.builder(), out, x.rank()), DType::kF32),
                   HeldType(out));
}

Value FakeQuant(Operator& op) {
  const auto bits = op.Option<int32_t>("bits");
  const float min = op.Option<float>("min"), max = op.Option<float>("max");
  op.Require(bits >= 2 && bits <= 16 && min < max, "it needs 2 to 16 bits, and min below max");
  const auto top = static_cast<float>((1 << bits) - 1);
  const float scale = (max - min) / top;
  const float zero = std::round(std::clamp(-min / scale, 0.0f, top));
  const auto number = [&](float value) { return op.builder().Scalar(DType::kF32, value); };
  const Value low = number(-zero * scale), high = number((top - zero) * scale);
  const Value step = number(scale), inverse = number(1 / scale);
  return Apply(Fn::kRoundAway, (Clamp(op.In(0), low, high) - low) * inverse) * step + low;
}

Value CastOperator(Operator& op) {
  const Value y = Cast(Stated(op.In(0), op.InInfo(0)), op.OutInfo().dtype());
  if (!op.OutInfo().Is(Encoding::kComplex64)) return y;
  const Value imaginary = op.InSlot(0).imaginary;
  op.SetOut(0, {.value = y, .imaginary = imaginary ? imaginary : Full(op.builder(), y.type(), 0)});
  return {};
}

Value Bitcast(Operator& op) {
  const Value x = Stated(op.In(0), op.InInfo(0));
  const DType to = op.OutInfo().dtype();
  const int from_size = SizeOf(x.dtype()), to_size = SizeOf(to);
  op.Require(to != DType::kBool && (from_size >= to_size || x.dim(-1) * from_size == to_size),
             "the last axis does not fill one element of the result");
  if (x.dtype() == to) return x;
  if (IsFloat(x.dtype()) || IsFloat(to)) op.Unsupported("floats");
  if (from_size == to_size) return Cast(x, to);
  // Little-endian: the first part is the lowest.
  const int bits = 8 * std::min(from_size, to_size);
  const Value shifts = Iota(op.builder(), std::max(from_size, to_size) * 8 / bits) * bits;
  if (from_size > to_size) {
    const Value whole = Unsqueeze(x, -1);
    return Cast(fixed::Right(whole, Cast(shifts, x.dtype())), to);
  }
  const Value parts = And(Cast(x, to), std::ldexp(1, bits) - 1);
  return Reduce(fixed::Left(parts, Cast(shifts, to)), Combine::kSum, {-1}, /*keep_dims=*/false);
}

}  // namespace

std::span<const Row> ActivationRows() {
  constexpr Types kWide = kReal | Only(DType::kF64);
  static constexpr Row kRows[] = {
      {"ABS", kNumbers, AbsoluteValue},
      {"BITCAST", kAny, Bitcast, "", "Between integer types"},
      {"CAST", kAny | kComplex, CastOperator, "from? to?"},
      {"CEIL", kWide, Unary<Fn::kCeil>},
      {"COS", kWide, Unary<Fn::kCos>},
      {"DENSIFY", kAny, [](Operator& op) { return op.In(0); }},
      {"DEQUANTIZE", kQuantized | Only(DType::kF16), [](Operator& op) { return op.Floats(0); }},
      {"ELU", kReal, Elu},
      {"EXP", kWide, Unary<Fn::kExp>},
      {"FAKE_QUANT", kFloat, FakeQuant, "min max bits"},
      {"FLOOR", kWide, Unary<Fn::kFloor>},
      {"GELU", kReal, Gelu, "approximate"},
      {"HARD_SWISH", kReal, HardSwish},
      {"LEAKY_RELU", kReal, LeakyRelu, "alpha"},
      {"LOG", kWide, Logarithm},
      {"LOGICAL_NOT", kBool, Unary<Fn::kNot>},
      {"LOGISTIC", kReal, Logistic},
      {"LOG_SOFTMAX", kFloat | kBytes, LogSoftmax},
      {"NEG", kNumbers, Unary<Fn::kNeg>},
      {"QUANTIZE", kReal | Only(DType::kI32), QuantizeOperator},
      {"RELU", kReal, [](Operator& op) { return Rectified(op, 0, HUGE_VALF); }},
      {"RELU6", kReal, [](Operator& op) { return Rectified(op, 0, 6); }},
      {"RELU_0_TO_1", kReal, [](Operator& op) { return Rectified(op, 0, 1); }},
      {"RELU_N1_TO_1", kReal, [](Operator& op) { return Rectified(op, -1, 1); }},
      {"ROUND", kWide, Unary<Fn::kRoundEven>},
      {"RSQRT", kWide, Rsqrt},
      {"SIGN", kFloat | kInts | Only(DType::kF64), Sign},
      {"SIN", kWide, Unary<Fn::kSin>},
      {"SOFTMAX", kReal, SoftmaxOperator, "beta"},
      {"SQRT", kWide, SquareRoot},
      {"SQUARE", kNumbers, [](Operator& op) { return OfReals(op, [](Value x) { return x * x; }); }},
      {"TANH", kReal, HyperbolicTangent},
  };
  return kRows;
}

}  // namespace ingot::tflite
