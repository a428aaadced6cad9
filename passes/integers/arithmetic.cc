#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/integers/forms.h"
#include "passes/ir/fixed_math.h"
#include "passes/ir/windows.h"

namespace ingot::integers {
namespace {

// The int32 `sums`, which count in `step`, with one rounding whose ties go to even. It cannot wrap.
Value RoundedEvenly(Value sums, double step, const Wanted& to) {
  constexpr int kFractionBits = 12;
  const auto number = [&](double value) { return sums.builder().Scalar(DType::kI32, value); };
  const double range = std::ldexp(1, 8 * SizeOf(to.format.dtype));
  const double factor = std::min(step / to.format.scale, range);
  const double limit = std::min<double>(std::ceil(range / factor), INT32_MAX);
  const Value low = number(-limit), high = number(limit);
  const Value fine =
      Rescaled(Clamp(sums, low, high), {RescaleOf(std::ldexp(factor, kFractionBits))});
  const Value is_odd = And(fixed::Right(fine, kFractionBits), 1);
  const Value steps = fixed::Right(fine + is_odd + ((1 << (kFractionBits - 1)) - 1), kFractionBits);
  const Value stored = steps + number(to.format.zero_point), min = number(to.min);
  return Cast(Clamp(stored, min, number(to.max)), to.format.dtype);
}

// Whether a sum would often lie halfway between two steps, as with scales that are powers of two.
bool OftenTies(const Affine& a, const Affine& b, const Affine& to) {
  const auto whole = [&](float times) {
    const float first = a.scale / to.scale * times, second = b.scale / to.scale * times;
    return first == std::round(first) && second == std::round(second);
  };
  return whole(8) && !whole(1);
}

// Whether QAveragePool, whose ties round away from zero, gives the means by `counts`.
bool SuitsAveragePool(Value x, const Window& window, const std::vector<double>& counts,
                      Rounding rounding) {
  const Value taps = WindowCounts(x.builder(), x.shape(), window, DType::kF32, x);
  double drift = 0;
  for (const double count : counts) drift += std::fmod(count, 2) == 0 ? 0.5 / count : 0;
  return taps.constant() && taps.constant()->Load().ToDoubles() == counts &&
         (rounding == Rounding::kNear ||
          drift <= kMostBias / 2 * static_cast<double>(counts.size()));
}

}  // namespace

double BiasOf(Rescale rescale) { return rescale.shift < 0 ? std::ldexp(0.5, rescale.shift) : 0; }

Value BinaryForm(Value y, const Wanted& to) {
  if (!y.Is(Fn::kAdd) && !y.Is(Fn::kSub) && !y.Is(Fn::kMul)) return {};
  const std::optional<Source> a = SourceOf(y.operand(0)), b = SourceOf(y.operand(1));
  if (!a || !b || a->format.dtype != to.format.dtype || b->format.dtype != to.format.dtype)
    return {};
  const OriginScope origin(y);
  const auto is_fine = [](Rescale r) { return r.shift < 0 && BiasOf(r) <= kMostBias; };
  if (y.Is(Fn::kMul)) {
    const double step = double{a->format.scale} * b->format.scale;
    const op::QMul mul{to.format.dtype,
                       {a->format.zero_point, b->format.zero_point, to.From(step)}};
    if (is_fine(mul.values.output.rescales[0]))
      return y.builder().Add(mul, {a->integers, b->integers});
    const Value first = Centered(a->integers, a->format.zero_point);
    return RoundedEvenly(first * Centered(b->integers, b->format.zero_point), step, to);
  }
  op::QAdd add = QuantizedAdd(a->format, b->format, to.format);
  if (!is_fine(add.values.output.rescales[0]) || OftenTies(a->format, b->format, to.format))
    return {};
  add.subtract = y.Is(Fn::kSub);
  add.values.output.min = to.min;
  add.values.output.max = to.max;
  return y.builder().Add(add, {a->integers, b->integers});
}

Value AverageForm(Value y, const Wanted& to) {
  const Value divisor = y.Is(Fn::kDiv) ? y.operand(1) : Value(),
              shaped = divisor ? y.operand(0) : y;
  const Value sum = shaped.As<op::Reshape>() ? shaped.operand(0) : shaped;
  const auto reduce = sum.As<op::Reduce>();
  const auto pool = sum.As<op::Pool>();
  if ((reduce ? reduce->combine
       : pool ? pool->combine
              : Combine::kMax) != Combine::kSum ||
      (divisor && !divisor.constant()) || sum.elements() != y.elements()) {
    return {};
  }
  const std::optional<Source> x = SourceOf(sum.operand(0));
  if (!x) return {};
  const OriginScope origin(sum);
  Builder& b = y.builder();
  std::vector<double> counts = divisor ? divisor.constant()->Load().ToDoubles() : std::vector{1.0};
  if (pool && x->format == to.format &&
      SuitsAveragePool(x->integers, pool->window, counts, to.rounding))
    return Reshape(b.Add(op::QAveragePool{pool->window, {to.min, to.max}}, {x->integers}),
                   y.shape());

  // Borders have divisors of their own, so every sum is first brought to a common one.
  const int64_t terms = pool ? Product(pool->window.size) : x->integers.elements() / sum.elements();
  const int64_t room = (INT32_MAX >> (8 * SizeOf(x->format.dtype))) / terms;
  int64_t common = 1;
  for (const double count : counts) {
    if (!(count >= 1 && count <= INT32_MAX) || count != std::round(count)) return {};
    common = std::lcm(common, static_cast<int64_t>(count));
    if (room == 0 || (counts.size() > 1 && common > room)) return {};
  }
  Value sums = pool ? b.Add(*pool, {Centered(x->integers, x->format.zero_point)})
                    : Centered(b.Add(*reduce, {Cast(x->integers, DType::kI32)}),
                               static_cast<int32_t>(terms * x->format.zero_point));
  sums = Reshape(sums, shaped.shape());
  if (counts.size() > 1) {
    for (double& count : counts) count = static_cast<double>(common) / count;
    sums = sums * b.Const(Tensor::FromDoubles({DType::kI32, divisor.shape()}, counts));
  }
  return Reshape(RoundedEvenly(sums, x->format.scale / static_cast<double>(common), to), y.shape());
}

}  // namespace ingot::integers
