#include "passes/ir/fixed_math.h"

#include <cmath>
#include <cstdint>

namespace ingot::fixed {
namespace {

// `value` as a Q`integer_bits`.
double Q(int integer_bits, double value) {
  return std::min<double>(std::round(std::ldexp(value, 31 - integer_bits)), INT32_MAX);
}

// 2 / (1 + x) as a Q2, for a Q0 in [0, 1], by Newton's method.
Value TwoOverOnePlus(Value x) {
  const Value half_sum = Right(x, 1) + Q(0, 0.5);
  Value guess = Mul(half_sum, Q(2, -32.0 / 17)) + Q(2, 48.0 / 17);
  for (int step = 0; step < 3; ++step) {
    guess = guess + SaturatedLeft(Mul(guess, Q(2, 1) - Mul(half_sum, guess)), 2);
  }
  return guess;
}

Value OneOverOnePlus(Value x) { return SaturatedLeft(TwoOverOnePlus(x), 1); }

// The table at |x|, whose low `bits` lie between entries; `beyond` past its end.
Value InterpolatedLogistic(Value x, int bits, double beyond) {
  const Value table = x.builder().Ints(DType::kU16, LogisticSteps());
  const Value magnitude = Min(Abs(x), 255 << bits);
  const Value index = Right(magnitude, bits);
  const Value low = Cast(Gather(table, index, 0), DType::kI32);
  const Value slope = Cast(Gather(table, index + 1, 0), DType::kI32) - low;
  const Value rise = And(magnitude, (1 << bits) - 1) * slope;
  const Value between = Left(low, bits) + rise;
  return beyond == UINT16_MAX << bits ? between : Select(Less(index, 255), between, beyond);
}

}  // namespace

Value Times(Value x, const Factor& factor) {
  const Value product = Mul(Left(x, Max(factor.shift, 0)), factor.multiplier);
  const Value rounded = RoundedRight(product, -factor.shift);
  return Select(Less(factor.shift, -31), 0, rounded);
}

Factor Reciprocal(Value x) {
  const Value zeros = LeadingZeros(x);
  return {OneOverOnePlus(And(Left(x, zeros), INT32_MAX)), zeros - 31};
}

Factor InverseSqrt(Value x) {
  // An even shift brings x into [2^27, 2^29).
  const Value pairs = Right(LeadingZeros(x) - 1, 1) - 1;
  const Value reduced = Right(x, 2);
  const Value raised = Left(x, pairs * 2);
  const Value half = RoundedRight(Right(Select(Less(pairs, 0), reduced, raised), 1), 1);
  Value guess = x.builder().Literal(DType::kI32, Q(3, 1));
  for (int step = 0; step < 5; ++step) {
    const Value excess = Mul(half, SaturatedLeft(Mul(Mul(guess, guess), guess), 6));
    guess = SaturatedLeft(Mul(Q(3, 1.5), guess) - excess, 3);
  }
  guess = Mul(guess, Q(0, std::sqrt(0.5)));
  const Value shift = pairs - 11;
  const Value multiplier = Left(guess, Max(shift, 0));
  const Value right = Min(shift, 0);
  const Value above_one = Greater(x, 1);
  return {Select(above_one, multiplier, INT32_MAX), Select(above_one, right, 0)};
}

Value ExpOfNegative(Value x, int integer_bits) {
  // A Taylor series around -1/8 covers the last quarter, and a product of constants the rest.
  const double quarter = Q(integer_bits, 0.25);
  const Value last = And(x, quarter - 1) - quarter;
  const Value t = SaturatedLeft(last, integer_bits) + Q(0, 0.125);
  const Value t2 = Mul(t, t);
  const Value t3 = Mul(t2, t);
  const Value higher = RoundedRight(Mul(RoundedRight(Mul(t2, t2), 2) + t3, Q(0, 1.0 / 3)) + t2, 1);
  const double centre = Q(0, std::exp(-0.125));
  Value result = Mul(centre, t + higher) + centre;
  const Value rest = last - x;
  for (int power = -2; power < integer_bits; ++power) {
    const double step = std::ldexp(1, power);
    const Value lowered = Mul(result, Q(0, std::exp(-step)));
    result = Select(NotEqual(And(rest, Q(integer_bits, step)), 0), lowered, result);
  }
  return Select(Equal(x, 0), INT32_MAX, result);
}

Value LogOfSum(Value x) {
  // x = r * 2^power, with r near 2^(-1/4); then a rational function of r.
  const double root_half = Q(0, std::sqrt(0.5)), fourth_root = std::sqrt(std::sqrt(2.0));
  const Value zeros = LeadingZeros(x);
  const Value headroom = LeadingZeros(Mul(x, root_half)) - 1;
  const Value r_high = SaturatedLeft(Mul(SaturatedLeft(x, zeros - 1), root_half), 1);
  const Value r = Min(r_high, SaturatedLeft(x, headroom));
  const Value power_high = SaturatedLeft(12 - zeros, 25) + Q(6, 0.25);
  const Value power = Max(power_high, SaturatedLeft(12 - headroom, 25) - Q(6, 0.25));

  const double centre = Q(0, 1 / fourth_root);  // Odd, so the mean below rounds up.
  const Value p = Right(r, 1) + (centre + 1) / 2;
  const Value q = (r - centre) * 2;
  const Value q2 = Mul(q, q);
  const Value cubic = Mul(Mul(q, q2), Q(0, 11.0 / 240 * fourth_root));
  const Value numerator = RoundedRight(Mul(q, r) + cubic, 6);
  const Value inner = Mul(q2, Q(0, fourth_root / 20)) + q + Q(0, 2 / fourth_root - fourth_root);
  const Value outer = Mul(p, inner);
  const Value fraction = Mul(numerator, OneOverOnePlus(outer + Mul(q, Q(0, fourth_root / 4))));
  return SaturatedLeft(Mul(power, Q(0, std::log(2.0))) + fraction, 1);
}

Value Logistic(Value x) {
  const Value upper = OneOverOnePlus(ExpOfNegative(-Abs(x), 4));
  const Value lower = INT32_MAX - upper;
  const Value either = Select(Greater(x, 0), upper, lower);
  return Select(Equal(x, 0), Q(0, 0.5), either);
}

Value Tanh(Value x) {
  // Read as a Q5, the same bits are 2x.
  const Value upper = SaturatedLeft(TwoOverOnePlus(ExpOfNegative(-Abs(x), 5)) - Q(2, 1), 2);
  const Value lower = -upper;
  const Value either = Select(Greater(x, 0), upper, lower);
  return Select(Equal(x, 0), 0, either);
}

std::vector<int64_t> LogisticSteps() {
  const auto exact = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
  std::vector<int64_t> table(257, UINT16_MAX);
  for (int i = 0; i < 255; ++i) {
    const double error = (exact(i) + exact(i + 1)) / 2 - exact(i + 0.5);
    table[i] = std::llround(exact(i) - error / 2);
  }
  return table;
}

Value Logistic16(Value x) {
  const Value upper = InterpolatedLogistic(x, 9, INT16_MAX << 10);
  const Value lower = (1 << 25) - 1 - upper;
  return Right(Select(Less(x, 0), lower, upper) + (1 << 9), 10);
}

Value Tanh16(Value x) {
  // tanh(x) = 2 logistic(2x) - 1.
  const Value upper = InterpolatedLogistic(x, 8, UINT16_MAX << 8) - (1 << 23);
  const Value lower = -1 - upper;
  return Right(Select(Less(x, 0), lower, upper) + (1 << 7), 8);
}

}  // namespace ingot::fixed
