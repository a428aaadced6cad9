#include "codegen/loops/scalar_c.h"

#include "codegen/loops/c_writer.h"

namespace ingot {
namespace {

// In these patterns $0 to $2 are the operands, $3 is their C type, $4 the unsigned type in which it
// wraps, $5 its width in bits, and $6 the suffix of its <math.h> functions.
std::string_view AnyTypePattern(Fn fn) {
  switch (fn) {
      // clang-format off
    case Fn::kMin: return "$0 < $1 ? $0 : $1";
    case Fn::kMax: return "$0 > $1 ? $0 : $1";
    case Fn::kEqual: return "$0 == $1";
    case Fn::kNotEqual: return "$0 != $1";
    case Fn::kLess: return "$0 < $1";
    case Fn::kLessEqual: return "$0 <= $1";
    case Fn::kSelect: return "$0 ? $1 : $2";
    default: return "";
      // clang-format on
  }
}

std::string FloatPattern(Fn fn) {
  switch (fn) {
      // clang-format off
    case Fn::kNeg: return "-$0";
    case Fn::kAbs: return "fabs$6($0)";
    case Fn::kAdd: return "$0 + $1";
    case Fn::kSub: return "$0 - $1";
    case Fn::kMul: return "$0 * $1";
    case Fn::kDiv: return "$0 / $1";
    case Fn::kRem: return "fmod$6($0, $1)";
    case Fn::kSigmoid: return "1 / (1 + exp$6(-$0))";
    case Fn::kRoundEven: return "rint$6($0)";
    case Fn::kRoundAway: return "round$6($0)";
    // The rest have their names in <math.h>.
    default: return std::string(InfoOf(fn).name) + (InfoOf(fn).arity == 1 ? "$6($0)" : "$6($0, $1)");
      // clang-format on
  }
}

std::string_view IntegerPattern(Fn fn, DType type) {
  const bool is_signed = IsSigned(type);
  switch (fn) {
      // clang-format off
    case Fn::kNeg: return "($3)(0 - ($4)$0)";
    case Fn::kAbs: return is_signed ? "$0 < 0 ? ($3)(0 - ($4)$0) : $0" : "$0";
    case Fn::kAdd: return "($3)(($4)$0 + ($4)$1)";
    case Fn::kSub: return "($3)(($4)$0 - ($4)$1)";
    case Fn::kMul: return "($3)(($4)$0 * ($4)$1)";
    case Fn::kDiv: return is_signed ? "($3)($1 == 0 ? 0 : $1 == -1 ? ($3)(0 - ($4)$0) : $0 / $1)"
                                    : "($3)($1 == 0 ? 0 : $0 / $1)";
    case Fn::kRem: return is_signed ? "($3)($1 == 0 || $1 == -1 ? 0 : $0 % $1)"
                                    : "($3)($1 == 0 ? 0 : $0 % $1)";
    case Fn::kNot: return type == DType::kBool ? "!$0" : "($3)~$0";
    case Fn::kAnd: return "$0 & $1";
    case Fn::kOr: return "$0 | $1";
    case Fn::kXor: return "$0 ^ $1";
    case Fn::kShiftLeft: return "($3)(($4)$1 < $5 ? ($4)$0 << $1 : 0)";
    case Fn::kShiftRight: return is_signed ? "($3)($0 >> (($4)$1 < $5 ? $1 : $5 - 1))"
                                           : "($3)(($4)$1 < $5 ? $0 >> $1 : 0)";
    case Fn::kLeadingZeros: return "($3)ingot_leading_zeros((uint$5_t)$0, $5)";
    case Fn::kMulHigh: return "ingot_mul_high$5($0, $1)";
    case Fn::kRoundingShiftRight: return "($3)ingot_rounding_shift_right($0, $1, $5)";
    default: return "($3)ingot_saturating_shift_left($0, $1, $5)";
      // clang-format on
  }
}

}  // namespace

std::string MapExpression(Fn fn, DType type, const std::vector<std::string>& operands) {
  std::string pattern(AnyTypePattern(fn));
  if (pattern.empty()) pattern = IsFloat(type) ? FloatPattern(fn) : IntegerPattern(fn, type);
  const auto operand = [&](size_t i) { return i < operands.size() ? operands[i] : ""; };
  return Substitute(pattern, operand(0), operand(1), operand(2), CType(type),
                    SizeOf(type) == 8 ? "uint64_t" : "uint32_t", 8 * SizeOf(type),
                    type == DType::kF32 ? "f" : "");
}

std::string CastExpression(DType from, DType to, const std::string& operand) {
  if (from == DType::kF16) {
    return CastExpression(DType::kF32, to, Substitute("ingot_half_to_float($0)", operand));
  }
  if (from == to) return operand;
  if (to == DType::kBool) return operand + " != 0";
  if (to == DType::kF16) {
    return Substitute(
        from == DType::kF64 ? "ingot_double_to_half($0)" : "ingot_float_to_half((float)$0)",
        operand);
  }
  if (IsFloat(from) && !IsFloat(to)) {
    return Substitute("($0)ingot_$1_to_int($2)", CType(to), CType(from), operand);
  }
  return Substitute("($0)$1", CType(to), operand);
}

std::string CombineExpression(Combine combine, DType type, const std::string& sofar,
                              const std::string& next) {
  switch (combine) {
    case Combine::kSum:
      return MapExpression(Fn::kAdd, type, {sofar, next});
    case Combine::kProduct:
      return MapExpression(Fn::kMul, type, {sofar, next});
    case Combine::kMin:
    case Combine::kMax:
      return (IsFloat(type) ? Substitute("$0 != $0 || ", next) : "") +
             MapExpression(combine == Combine::kMin ? Fn::kMin : Fn::kMax, type, {next, sofar});
    case Combine::kReplace:
      break;
  }
  return next;
}

}  // namespace ingot
