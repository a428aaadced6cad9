// Elementwise functions of several tensors.
#include <algorithm>
#include <cmath>

#include "passes/import/tflite/operator.h"
#include "passes/ir/checks.h"
#include "passes/ir/fixed_math.h"

namespace ingot::tflite {
namespace {

template <Fn kFn>
Value Binary(Operator& op) {
  const Value a = op.In(0);
  return op.Activated(Apply(kFn, a, op.In(1)));
}

// The distance of an input from its zero point, as int32.
Value Steps(const Operator& op, int input) {
  return Centered(op.In(input), op.InAffine(input).zero_point);
}

Value FromSteps(const Operator& op, Value steps) {
  const Requantize output = op.Output({});
  const Value stored = Centered(steps, -output.zero_point);
  const Value min = op.builder().Scalar(DType::kI32, output.min);
  return Cast(Clamp(stored, min, op.builder().Scalar(DType::kI32, output.max)),
              op.OutAffine().dtype);
}

Value Add(Operator& op) {
  if (!op.IsQuantized()) return Binary<Fn::kAdd>(op);
  op::QAdd add = QuantizedAdd(op.InAffine(0), op.InAffine(1), op.OutAffine());
  add.values.output = op.Output(add.values.output.rescales);
  return op.builder().Add(add, {op.In(0), op.In(1)});
}

Value Sub(Operator& op) {
  if (!op.IsQuantized()) return Binary<Fn::kSub>(op);
  op::QAdd sub = QuantizedAdd(op.InAffine(0), op.InAffine(1), op.OutAffine());
  sub.subtract = true;
  sub.values.output = op.Output(sub.values.output.rescales);
  return op.builder().Add(sub, {op.In(0), op.In(1)});
}

Value Mul(Operator& op) {
  if (!op.IsQuantized()) return Binary<Fn::kMul>(op);
  const Affine a = op.InAffine(0), b = op.InAffine(1), out = op.OutAffine();
  const double factor = IsShifted(op.InInfo(0)) ? a.scale * b.scale / out.scale
                                                : double{a.scale} * b.scale / out.scale;
  const op::QMul mul{out.dtype, {a.zero_point, b.zero_point, op.Output({RescaleOf(factor)})}};
  return op.builder().Add(mul, {op.In(0), op.In(1)});
}

Value Div(Operator& op) {
  Divisor(op.IsQuantized() ? Steps(op, 1) : op.In(1));
  if (!op.IsQuantized()) return Binary<Fn::kDiv>(op);
  const Rescale rescale =
      RescaleOf(op.InAffine(0).scale / (op.InAffine(1).scale * op.OutAffine().scale));
  const Value a = Steps(op, 0), b = Steps(op, 1), negated = -a;
  const Value dividend = Select(Less(b, 0), negated, a);
  const fixed::Factor inverse = fixed::Reciprocal(Abs(b));
  const Value inverted = Not(dividend);
  const Value headroom = fixed::LeadingZeros(Max(dividend, inverted)) - 1;
  const Value quotient = fixed::Mul(fixed::Left(dividend, headroom), inverse.multiplier);
  const Value shift = op.builder().Scalar(DType::kI32, rescale.shift) + inverse.shift - headroom;
  const Value multiplier = op.builder().Scalar(DType::kI32, rescale.multiplier);
  return FromSteps(op, fixed::Times(quotient, {multiplier, Min(shift, 0)}));
}

Value SquaredDifference(Operator& op) {
  if (!op.IsQuantized()) {
    const Value a = op.In(0), difference = a - op.In(1);
    return difference * difference;
  }
  const int shift = op.In(0).dtype() == DType::kI16 ? 0 : 7;
  const double common = 2.0 * std::max(op.InAffine(0).scale, op.InAffine(1).scale);
  const auto aligned = [&](int input) {
    return Rescaled(Steps(op, input) * (1 << shift),
                    {RescaleOf(op.InAffine(input).scale / common)});
  };
  const Value a = aligned(0), difference = a - aligned(1);
  const double factor = common * common / std::ldexp(double{op.OutAffine().scale}, 2 * shift);
  return FromSteps(op, Rescaled(difference * difference, {RescaleOf(factor)}));
}

Value Prelu(Operator& op) {
  if (!op.IsQuantized()) {
    const Value x = op.In(0), below = x * op.Floats(1);
    return Select(Less(x, 0), below, x);
  }
  const double in = op.InAffine(0).scale, out = op.OutAffine().scale;
  const auto rectified = [&](Value stored, Value slopes) {
    const Value above = Tabulated(stored, [&](Value v) {
      return FromSteps(op, Rescaled(Centered(v, op.InAffine(0).zero_point), {RescaleOf(in / out)}));
    });
    const Value x = Centered(stored, op.InAffine(0).zero_point);
    const Value below = Rescaled(x * slopes, {RescaleOf(in * op.InAffine(1).scale / out)});
    return Select(Less(x, 0), FromSteps(op, below), above);
  };
  // With few slopes, each gets a table.
  constexpr int64_t kMostTables = 16;
  const Value x = op.In(0), slopes = Steps(op, 1);
  const int64_t count = slopes.elements();
  if (x.dtype() != DType::kI8 || !slopes.constant() || count > kMostTables ||
      x.elements() < 256 * count)
    return rectified(x, slopes);
  Builder& b = op.builder();
  const Value tables =
      rectified(Cast(Iota(b, 256) + INT8_MIN, DType::kI8), Reshape(slopes, {count, 1}));
  const Value middles = Reshape(Iota(b, count) * 256 + 128, slopes.shape());
  const Value table = b.Const(Reshape(tables, {-1}).constant().value());
  return Gather(table, Cast(x, DType::kI32) + middles, 0);
}

Value AddN(Operator& op) {
  if (!op.IsQuantized()) {
    Value sum = op.In(0);
    for (int i = 1; i < op.inputs(); ++i) sum = sum + op.In(i);
    return sum;
  }
  // The reference starts from minus the zero point, and this follows it.
  Value sum = op.builder().Scalar(DType::kI32, -op.InAffine().zero_point);
  for (int i = 0; i < op.inputs(); ++i) sum = sum + Steps(op, i);
  const double factor = std::ldexp(double{op.InAffine().scale} / op.OutAffine().scale, -19);
  return FromSteps(op, Rescaled(sum * (1 << 19), {RescaleOf(factor)}));
}

template <Fn kFn, bool kSwap = false>
Value Compare(Operator& op) {
  const auto operand = [&](int input) {
    if (!op.IsQuantized(0) || !op.IsQuantized(1) || op.In(0).dtype() == DType::kI16) {
      return op.IsQuantized(input) ? op.Floats(input) : op.In(input);
    }
    return Rescaled(Steps(op, input) * 256, {RescaleOf(op.InAffine(input).scale)});
  };
  const Value a = operand(kSwap ? 1 : 0);
  return Apply(kFn, a, operand(kSwap ? 0 : 1));
}

Value FloorDiv(Operator& op) {
  const Value a = op.In(0), b = Divisor(op.In(1)), quotient = a / b;
  if (IsFloat(a.dtype())) return Apply(Fn::kFloor, quotient);
  return quotient - Cast(Overshoots(Apply(Fn::kRem, a, b), b), a.dtype());
}

Value FloorMod(Operator& op) {
  const Value dividend = op.In(0);
  return FlooredRemainder(dividend, Divisor(op.In(1)));
}

Value Pow(Operator& op) {
  Value base = op.In(0);
  const Value exponent = op.In(1);
  if (IsFloat(base.dtype())) {
    const bool square = exponent.rank() == 0 && exponent.constant() &&
                        exponent.constant()->Load().ToDoubles()[0] == 2;
    return square ? base * base : Apply(Fn::kPow, base, exponent);
  }
  Value power = op.builder().Literal(base.dtype(), 1);
  for (int bit = 0; bit < 31; ++bit) {
    power = power * Select(NotEqual(And(exponent, 1 << bit), 0), base, 1);
    base = base * base;
  }
  return power;
}

Value RightShift(Operator& op) {
  const Value x = Stated(op.In(0), op.InInfo(0));
  return fixed::Right(x, Clamp(Stated(op.In(1), op.InInfo(1)), 0, 8 * SizeOf(x.dtype()) - 1));
}

Value SelectV2(Operator& op) {
  const Value condition = op.In(0), if_true = op.In(1);
  return Select(condition, if_true, op.In(2));
}

// A vector of conditions chooses along the first axis.
Value SelectV1(Operator& op) {
  if (op.In(0).rank() != 1 || op.In(1).rank() <= 1) return SelectV2(op);
  Shape shape(op.In(1).rank(), 1);
  shape[0] = op.In(0).dim(0);
  const Value condition = Reshape(op.In(0), shape);
  return Select(condition, op.In(1), op.In(2));
}

Value ComplexAbs(Operator& op) {
  const Slot z = op.InSlot(0);
  const Value square = z.value * z.value;
  return Sqrt(square + z.imaginary * z.imaginary);
}

}  // namespace

std::span<const Row> ArithmeticRows() {
  constexpr Types kPlain = kFloat | kInts | Only(DType::kF64);
  constexpr Types kBits = kQuantized | kInts | Only(DType::kU16) | Only(DType::kU32);
  static constexpr Row kRows[] = {
      {"ADD", kNumbers, Add, "activation pot_scale?"},
      {"ADD_N", kPlain | Only(DType::kI8), AddN},
      {"ATAN2", kFloat | Only(DType::kF64), Binary<Fn::kAtan2>},
      {"BITWISE_XOR", kBits, Binary<Fn::kXor>},
      {"COMPLEX_ABS", kComplex, ComplexAbs},
      {"DIV", kNumbers, Div, "activation"},
      {"EQUAL", kNumbers | kBool, Compare<Fn::kEqual>},
      {"FLOOR_DIV", kNumbers, FloorDiv},
      {"FLOOR_MOD", kNumbers, FloorMod},
      {"GREATER", kNumbers, Compare<Fn::kLess, true>},
      {"GREATER_EQUAL", kNumbers, Compare<Fn::kLessEqual, true>},
      {"IMAG", kComplex, [](Operator& op) { return op.InSlot(0).imaginary; }},
      {"LESS", kNumbers, Compare<Fn::kLess>},
      {"LESS_EQUAL", kNumbers, Compare<Fn::kLessEqual>},
      {"LOGICAL_AND", kBool, Binary<Fn::kAnd>},
      {"LOGICAL_OR", kBool, Binary<Fn::kOr>},
      {"MAXIMUM", kNumbers, Binary<Fn::kMax>},
      {"MINIMUM", kNumbers, Binary<Fn::kMin>},
      {"MUL", kNumbers, Mul, "activation"},
      {"NOT_EQUAL", kNumbers | kBool, Compare<Fn::kNotEqual>},
      {"POW", kFloat | Only(DType::kI32), Pow},
      {"PRELU", kReal, Prelu},
      {"REAL", kComplex, [](Operator& op) { return op.In(0); }},
      {"RIGHT_SHIFT", kBits, RightShift},
      {"SELECT", kMoved, SelectV1, "", "", 1},
      {"SELECT_V2", kMoved, SelectV2, "", "", 1},
      {"SQUARED_DIFFERENCE", kNumbers, SquaredDifference},
      {"STABLEHLO_ADD", kPlain, Binary<Fn::kAdd>},
      {"STABLEHLO_AND", kInts | kBool, Binary<Fn::kAnd>},
      {"STABLEHLO_MAXIMUM", kNumbers | kBool, Binary<Fn::kMax>},
      {"STABLEHLO_MINIMUM", kNumbers | kBool, Binary<Fn::kMin>},
      {"STABLEHLO_MULTIPLY", kPlain, Binary<Fn::kMul>},
      {"STABLEHLO_SHIFT_LEFT", kBits, Binary<Fn::kShiftLeft>},
      {"SUB", kNumbers, Sub, "activation pot_scale?"},
  };
  return kRows;
}

}  // namespace ingot::tflite
