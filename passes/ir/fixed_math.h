#pragma once

#include "passes/ir/build.h"

// Transcendental functions in integer arithmetic, with the same bits as TensorFlow Lite Micro's.
// Values are int32. "Qn" is a fixed-point number with n integer bits, so Q0 lies in [-1, 1).
namespace ingot::fixed {

inline Value Mul(Operand a, Operand b) { return Apply(Fn::kMulHigh, a, b); }
inline Value RoundedRight(Operand a, Operand n) { return Apply(Fn::kRoundingShiftRight, a, n); }
inline Value SaturatedLeft(Operand a, Operand n) { return Apply(Fn::kSaturatingShiftLeft, a, n); }
inline Value Left(Operand a, Operand n) { return Apply(Fn::kShiftLeft, a, n); }
inline Value Right(Operand a, Operand n) { return Apply(Fn::kShiftRight, a, n); }
inline Value LeadingZeros(Value a) { return Apply(Fn::kLeadingZeros, a); }

// The number `multiplier` * 2^(`shift` - 31), known only at run time.
struct Factor {
  Value multiplier, shift;
};
// x * factor, rounded as Rescaled() does.
Value Times(Value x, const Factor& factor);
// 1 / x, for a positive integer.
Factor Reciprocal(Value x);
// 1 / sqrt(x), for an integer. Anything below 1 counts as 1.
Factor InverseSqrt(Value x);

// Q0 from a Q`integer_bits` that is not positive. `integer_bits` is at most 5.
Value ExpOfNegative(Value x, int integer_bits);
// Q5 from a Q12 that is at least 1.
Value LogOfSum(Value x);
// Q0 from Q4.
Value Logistic(Value x);
Value Tanh(Value x);

// The logistic function at 257 steps of 1/24, in units of 2^-16. Each entry is moved by half of the
// error that interpolating to the next one would make midway.
std::vector<int64_t> LogisticSteps();
// Results in units of 2^-15, from arguments in units of 1 / (3 * 4096).
Value Logistic16(Value x);
Value Tanh16(Value x);

}  // namespace ingot::fixed
