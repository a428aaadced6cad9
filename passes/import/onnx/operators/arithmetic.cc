// Elementwise arithmetic, logic and conversions.

#include <cmath>

#include <numbers>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/tensors.h"
#include "passes/ir/checks.h"

namespace ingot::onnx_import {
namespace {

using Binary = std::function<Value(Value, Value)>;

auto UnaryOf(Fn fn) {
  return [fn](const Call& call) { return Apply(fn, call.input(0)); };
}

// Before opset 7, `axis` said where the second operand lines up with the first.
auto BinaryOf(Binary apply) {
  return [apply = std::move(apply)](const Call& call) {
    const Value a = call.input(0), b = call.input(1);
    return apply(a, call.opset() < 7 && call.Flag("broadcast") && call.Has("axis")
                        ? AlignedAt(b, a, call.Int("axis"))
                        : b);
  };
}

auto BinaryOf(Fn fn) {
  return BinaryOf([fn](Value a, Value b) { return Apply(fn, a, b); });
}

auto VariadicOf(Fn fn) {
  return [fn](const Call& call) {
    Value result = call.input(0);
    for (const Value next : call.inputs(1)) result = Apply(fn, result, next);
    return result;
  };
}

// By squaring, since a double holds only 53 bits.
Value WholePower(Value base, Value exponent) {
  exponent = Cast(exponent, DType::kI64);
  // Outside [0, 64), only the powers of 0, 1 and -1 are whole numbers that fit.
  const Value odd = And(exponent, 1), negative = Less(exponent, 0.0);
  const Value bits = Select(Or(negative, Greater(exponent, 63)), odd + 62, exponent);
  Value power = base.builder().Literal(base.dtype(), 1), square = base;
  for (int bit = 0; bit < 6; ++bit) {
    power = power * Select(NotEqual(And(bits, 1 << bit), 0.0), square, 1);
    square = square * square;
  }
  return Select(And(negative, NotEqual(Abs(base), 1)), 0.0, power);
}

Value Power(Value x, Value exponent) {
  // Exporters spell squares and cubes this way, and a product costs a fraction of pow().
  const std::optional<double> known =
      exponent.rank() <= x.rank() ? KnownNumber(exponent) : std::nullopt;
  if (known == 1) return x;
  if (known == 2) return x * x;
  if (known == 3) return x * x * x;
  if (IsFloat(x.dtype()))
    return known == 0.5 ? Sqrt(x) : Apply(Fn::kPow, x, Cast(exponent, x.dtype()));
  if (!IsFloat(exponent.dtype())) return WholePower(x, exponent);
  const Value real = Cast(exponent, DType::kF64);
  const Value power = Apply(Fn::kPow, Cast(x, DType::kF64), real);
  // pow() may fall just short of a whole number.
  const Value nearest = Apply(Fn::kRoundEven, power);
  const Value root = Select(LessEqual(Abs(nearest - power), Abs(power) * 0x1p-50), nearest, power);
  return Select(Equal(real, Apply(Fn::kFloor, real)), WholePower(x, real), Cast(root, x.dtype()));
}

Results DefineMod(const Call& call) {
  const Value dividend = call.input(0), divisor = Divisor(call.input(1));
  return call.Flag("fmod") ? Apply(Fn::kRem, dividend, divisor)
                           : FlooredRemainder(dividend, divisor);
}

Results DefineSign(const Call& call) {
  const Value x = call.input(0);
  if (!IsFloat(x.dtype()) && !IsSigned(x.dtype())) return Min(x, 1.0);
  const Value unless_positive = Select(Less(x, 0.0), -1.0, x);
  return Select(Greater(x, 0.0), 1.0, unless_positive);
}

Results DefineIsInf(const Call& call) {
  const Value x = call.input(0);
  const bool negative = call.Flag("detect_negative", true),
             positive = call.Flag("detect_positive", true);
  if (!negative && !positive) return Full(call.b(), {DType::kBool, x.shape()}, 0);
  return Equal(negative && positive ? Abs(x) : x, positive ? HUGE_VAL : -HUGE_VAL);
}

Results DefineBitShift(const Call& call) {
  const bool left = call.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Apply(left ? Fn::kShiftLeft : Fn::kShiftRight, call.input(0), call.input(1));
}

// `x` with the eight significant bits of a bfloat16. Where the logarithm misjudges the exponent,
// `x` is so near a power of two that it rounds to that either way.
Value RoundedToBfloat16(Value x) {
  constexpr int kLowest = -126, kHighest = 127;
  std::vector<double> powers;
  for (int exponent = kLowest; exponent <= kHighest; ++exponent)
    powers.push_back(std::ldexp(1, exponent));
  const Value exponent = Clamp(Log(Abs(x)) * std::numbers::log2e, kLowest, kHighest);
  const Value power = Gather(FloatVector(x.builder(), DType::kF32, powers),
                             Cast(exponent - kLowest, DType::kI32), 0);
  return Apply(Fn::kRoundEven, x / power * 128.0) / 128.0 * power;
}

Item Converted(Value x, Element to) {
  // A cast that the model asks for does round, unlike the steps between float16 nodes.
  if (to == Element::kFloat16) x = Cast(x, DType::kF16);
  if (to == Element::kBfloat16) x = RoundedToBfloat16(Cast(x, DType::kF32));
  const int bits = BitsOf(to);
  if (bits > 0 && bits < 8) {  // Keeps the low bits.
    x = Apply(Fn::kShiftLeft, Cast(x, ComputeType(to)), 8.0 - bits);
    x = Apply(Fn::kShiftRight, x, 8.0 - bits);
  }
  return Item::Typed(x, to);
}

Results DefineNamedCast(const Call& call) {
  // In the order of TensorProto.DataType.
  const std::initializer_list<std::string_view> names = {
      "UNDEFINED", "FLOAT",  "UINT8", "INT8",    "UINT16", "INT16",  "INT32",
      "INT64",     "STRING", "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64"};
  const auto number =
      std::find(names.begin(), names.end(), call.Choice("to", names)) - names.begin();
  return Converted(call.input(0), static_cast<Element>(number));
}

Results DefineCastLike(const Call& call) {
  call.input(1);
  return Converted(call.input(0), call.item(1).element());
}

Results DefineBitCast(const Call& call) {
  const Value x = call.input(0);
  const Element from = call.item(0).element(), to = static_cast<Element>(call.Int("to"));
  if (from == to) return call.item(0);
  if (IsFloat(x.dtype()) || !IsInteger(ComputeType(to))) {
    Unsupported("BitCast is supported only between integer types", "export the model without it");
  }
  Require(BitsOf(from) == BitsOf(to), "the two types differ in width");
  return Converted(x, to);
}

}  // namespace

Operators ArithmeticOperators() {
  return {
      {"Abs", 1, UnaryOf(Fn::kAbs)},
      {"Acos", 7, UnaryOf(Fn::kAcos)},
      {"Acosh", 9, UnaryOf(Fn::kAcosh)},
      {"Asin", 7, UnaryOf(Fn::kAsin)},
      {"Asinh", 9, UnaryOf(Fn::kAsinh)},
      {"Atanh", 9, UnaryOf(Fn::kAtanh)},
      {"BitwiseNot", 18, UnaryOf(Fn::kNot)},
      {"Ceil", 1, UnaryOf(Fn::kCeil)},
      {"Cos", 7, UnaryOf(Fn::kCos)},
      {"Cosh", 9, UnaryOf(Fn::kCosh)},
      {"Erf", 9, UnaryOf(Fn::kErf)},
      {"Exp", 1, UnaryOf(Fn::kExp)},
      {"Expm1", 29, UnaryOf(Fn::kExpm1)},
      {"Floor", 1, UnaryOf(Fn::kFloor)},
      {"Log", 1, UnaryOf(Fn::kLog)},
      {"Log1p", 29, UnaryOf(Fn::kLog1p)},
      {"Neg", 1, UnaryOf(Fn::kNeg)},
      {"Not", 1, UnaryOf(Fn::kNot)},
      {"Round", 11, UnaryOf(Fn::kRoundEven)},
      {"Sigmoid", 1, UnaryOf(Fn::kSigmoid)},
      {"Sin", 7, UnaryOf(Fn::kSin)},
      {"Sinh", 9, UnaryOf(Fn::kSinh)},
      {"Sqrt", 1, UnaryOf(Fn::kSqrt)},
      {"Tan", 7, UnaryOf(Fn::kTan)},
      {"Tanh", 1, UnaryOf(Fn::kTanh)},
      {"IsInf", 10, DefineIsInf},
      {"IsNaN", 9, [](const Call& c) { return NotEqual(c.input(0), c.input(0)); }},
      {"Reciprocal", 1, [](const Call& c) { return 1.0 / c.input(0); }},
      {"Sign", 9, DefineSign},

      {"Add", 1, BinaryOf(Fn::kAdd)},
      {"And", 1, BinaryOf(Fn::kAnd)},
      {"BitShift", 11, DefineBitShift},
      {"BitwiseAnd", 18, BinaryOf(Fn::kAnd)},
      {"BitwiseOr", 18, BinaryOf(Fn::kOr)},
      {"BitwiseXor", 18, BinaryOf(Fn::kXor)},
      {"Div", 1, BinaryOf([](Value a, Value b) { return a / Divisor(b); })},
      {"Equal", 1, BinaryOf(Fn::kEqual)},
      {"Greater", 1, BinaryOf(Greater)},
      {"GreaterOrEqual", 12, BinaryOf(GreaterEqual)},
      {"Less", 1, BinaryOf(Fn::kLess)},
      {"LessOrEqual", 12, BinaryOf(Fn::kLessEqual)},
      {"Mod", 10, DefineMod},
      {"Mul", 1, BinaryOf(Fn::kMul)},
      {"Or", 1, BinaryOf(Fn::kOr)},
      {"Pow", 1, BinaryOf(Power)},
      {"Sub", 1, BinaryOf(Fn::kSub)},
      {"Xor", 1, BinaryOf(Fn::kXor)},

      {"Max", 1, VariadicOf(Fn::kMax)},
      {"Mean", 1, [](const Call& c) { return VariadicOf(Fn::kAdd)(c) / c.input_count(); }},
      {"Min", 1, VariadicOf(Fn::kMin)},
      {"Sum", 1, VariadicOf(Fn::kAdd)},
      {"Where", 9, [](const Call& c) { return Select(c.input(0), c.input(1), c.input(2)); }},

      {"BitCast", 26, DefineBitCast, "Between integer types"},
      {"Cast", 1, DefineNamedCast},
      {"Cast", 6,
       [](const Call& c) { return Converted(c.input(0), static_cast<Element>(c.Int("to"))); }},
      {"CastLike", 15, DefineCastLike},
  };
}

}  // namespace ingot::onnx_import
