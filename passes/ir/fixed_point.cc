#include "passes/ir/fixed_point.h"

#include <algorithm>
#include <cmath>

#include "passes/ir/interpret/scalar.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// One field of each rescale, as data that broadcasts along the last axis.
template <typename Field>
Value RescaleColumn(Builder& b, DType type, const std::vector<Rescale>& rescales, Field field) {
  std::vector<int64_t> column;
  for (const Rescale& rescale : rescales) column.push_back(field(rescale));
  const Value value = b.Ints(type, column);
  return column.size() == 1 ? Reshape(value, {}) : value;
}

Value RescaledWide(Value x, const std::vector<Rescale>& rescales) {
  const auto column = [&](auto field) {
    return RescaleColumn(x.builder(), DType::kI64, rescales, field);
  };
  const Value multiplier = column(
      [](Rescale r) { return r.multiplier < 0x7fff0000 ? (r.multiplier + 0x8000) >> 16 : 0x7fff; });
  const Value shift = column([](Rescale r) { return std::max(15 - r.shift, 1); });
  const Value half = Apply(Fn::kShiftLeft, 1.0, shift - 1.0);
  return Cast(Apply(Fn::kShiftRight, x * multiplier + half, shift), DType::kI32);
}

}  // namespace

Rescale RescaleOf(double factor) {
  if (!std::isfinite(factor) || factor < 0) {
    Fail(code::kInvalidModel, "the quantisation scales give a factor of {}", factor);
  }
  int shift = 0;
  auto multiplier = static_cast<int64_t>(std::round(std::ldexp(std::frexp(factor, &shift), 31)));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++shift;
  }
  if (shift < -31) return {};
  if (shift > 30) return {INT32_MAX, 30};
  return {static_cast<int32_t>(multiplier), shift};
}

int32_t Rescaled(int32_t x, Rescale rescale) {
  const int32_t scaled = scalar::ShiftLeft(x, std::max(rescale.shift, 0));
  return scalar::RoundingShiftRight(scalar::MulHigh(scaled, rescale.multiplier),
                                    std::max(-rescale.shift, 0));
}

Value Rescaled(Value x, const std::vector<Rescale>& rescales) {
  if (x.dtype() == DType::kI64) return RescaledWide(x, rescales);
  const auto column = [&](auto field) {
    return RescaleColumn(x.builder(), DType::kI32, rescales, field);
  };
  if (std::any_of(rescales.begin(), rescales.end(), [](Rescale r) { return r.shift > 0; })) {
    x = x * column([](Rescale r) { return int64_t{1} << std::clamp(r.shift, 0, 31); });
  }
  x = Apply(Fn::kMulHigh, x, column([](Rescale r) { return r.multiplier; }));
  return Apply(Fn::kRoundingShiftRight, x, column([](Rescale r) { return std::max(-r.shift, 0); }));
}

Value Requantized(Value accumulator, const Requantize& output, DType type) {
  Builder& b = accumulator.builder();
  const Value scaled = Rescaled(accumulator, output.rescales);
  const Value shifted = scaled + b.Scalar(DType::kI32, output.zero_point);
  const Value min = b.Scalar(DType::kI32, output.min);
  return Cast(Clamp(shifted, min, b.Scalar(DType::kI32, output.max)), type);
}

Value Centered(Value x, int32_t zero_point) {
  const Value wide = Cast(x, DType::kI32);
  return wide - x.builder().Scalar(DType::kI32, zero_point);
}

}  // namespace ingot
