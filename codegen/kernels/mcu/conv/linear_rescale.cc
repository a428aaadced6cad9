#include "codegen/kernels/mcu/conv/linear_rescale.h"

#include <algorithm>
#include <cstdlib>

namespace ingot::mcu {
namespace {

// The least x for which `step * x % modulus` lies from `low` to `high`, where 0 < low <= high <
// modulus. If no multiple lies there before the first wrap, the number of wraps is the answer to
// the same question with a smaller modulus, as in Euclid's algorithm.
std::optional<int64_t> FirstMultipleWithin(int64_t step, int64_t modulus, int64_t low,
                                           int64_t high) {
  if (step == 0) return std::nullopt;
  if (RoundUp(low, step) <= high) return CeilDiv(low, step);
  const auto wraps =
      FirstMultipleWithin(modulus % step, step, step - high % step, step - low % step);
  if (!wraps) return std::nullopt;
  return CeilDiv(low + modulus * *wraps, step);
}

}  // namespace

// Both functions rise in steps, so they are equal if they reach each output at the same sum. For a
// given multiplier, that confines offset * multiplier + addend * 2^32 to an interval.
std::optional<LinearRescale> FindLinearRescale(Rescale rescale, const Requantize& output,
                                               int64_t reach, int64_t shift) {
  constexpr int kMostRight = 22;  // With the bounds on the rest, this keeps all within int64.
  const int64_t right = -rescale.shift;
  if (right > kMostRight || reach >= 1 << 29 || std::abs(output.zero_point) > 255)
    return std::nullopt;
  const int64_t rounded_down = rescale.multiplier >> (right - 1 - shift);
  for (const int64_t multiplier : {rounded_down, std::min<int64_t>(rounded_down + 1, INT32_MAX)}) {
    int64_t lowest = INT64_MIN / 2, end = INT64_MAX / 2;
    for (int64_t level = output.min + 1; level <= output.max; ++level) {
      // Above the zero point, the reference's two roundings are one.
      const int64_t product = ((2 * (level - output.zero_point) - 1) << (right + 30)) - (1 << 30);
      const int64_t first = std::min(CeilDiv(product, int64_t{rescale.multiplier}), reach + 1);
      const int64_t threshold = level * (int64_t{1} << (32 + shift));
      end = std::min(end, threshold - (first - 1) * multiplier);
      if (first > reach) break;
      lowest = std::max(lowest, threshold - first * multiplier);
    }
    if (output.min == output.max) end = 0;
    if (lowest >= end) continue;
    constexpr int64_t kWord = int64_t{1} << 32;
    const int64_t low = lowest & (kWord - 1), high = low + (end - 1 - lowest);
    const std::optional<int64_t> offset =
        low == 0 || high >= kWord ? 0 : FirstMultipleWithin(multiplier, kWord, low, high);
    if (!offset || *offset >= LinearRescale::kMostOffset) continue;
    return LinearRescale{static_cast<int32_t>(*offset), static_cast<int32_t>(multiplier),
                         static_cast<int32_t>((end - 1 - *offset * multiplier) >> 32)};
  }
  return std::nullopt;
}

}  // namespace ingot::mcu
