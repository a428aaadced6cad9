#include "codegen/kernels/mcu/linear_add.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "passes/ir/fixed_point.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kOutputStep = int64_t{1} << LinearAdd::kShift;

double FactorOf(Rescale rescale) { return std::ldexp(rescale.multiplier, rescale.shift - 31); }

// The reference's output for each pair of inputs, with `b` running fastest.
std::vector<int32_t> ReferenceSums(const op::QAdd& add, int32_t lowest) {
  const op::QAdd::Values& q = add.values;
  std::vector<int32_t> second(256);
  for (int32_t b = 0; b < 256; ++b) {
    second[b] = Rescaled((lowest + b - q.zero_b) << add.left_shift, q.rescale_b);
  }
  std::vector<int32_t> outputs;
  outputs.reserve(size_t{256} * 256);
  for (int32_t a = lowest; a < lowest + 256; ++a) {
    const int32_t first = Rescaled((a - q.zero_a) << add.left_shift, q.rescale_a);
    for (const int32_t other : second) {
      const int32_t sum =
          Rescaled(add.subtract ? first - other : first + other, q.output.rescales[0]);
      outputs.push_back(std::clamp(sum + q.output.zero_point, q.output.min, q.output.max));
    }
  }
  return outputs;
}

// Each pair bounds the addend from below and above, except where the clamp hides one side.
std::optional<LinearAdd> WithFactors(int64_t a_factor, int64_t b_factor, int32_t lowest,
                                     const std::vector<int32_t>& outputs, const Requantize& clamp) {
  int64_t least = INT32_MIN;
  int64_t most = INT32_MAX;
  const int32_t* output = outputs.data();
  for (int64_t a = lowest; a < lowest + 256 && least <= most; ++a) {
    for (int64_t b = lowest; b < lowest + 256; ++b, ++output) {
      const int64_t products = a * a_factor + b * b_factor;
      const int64_t bottom = *output == clamp.min ? INT32_MIN : *output * kOutputStep;
      const int64_t top = *output == clamp.max ? INT32_MAX : (*output + 1) * kOutputStep - 1;
      if (bottom - products > least) least = bottom - products;
      if (top - products < most) most = top - products;
    }
  }
  if (least > most) return std::nullopt;
  return LinearAdd{static_cast<int32_t>(a_factor), static_cast<int32_t>(b_factor),
                   static_cast<int32_t>(least)};
}

}  // namespace

std::optional<LinearAdd> FindLinearAdd(const op::QAdd& add, DType type) {
  const op::QAdd::Values& q = add.values;
  const double scale =
      std::ldexp(FactorOf(q.output.rescales[0]), add.left_shift + LinearAdd::kShift);
  const double a_factor = FactorOf(q.rescale_a) * scale;
  const double b_factor = FactorOf(q.rescale_b) * (add.subtract ? -scale : scale);
  if (std::abs(a_factor) + std::abs(b_factor) > 0x1p24) return std::nullopt;
  const auto lowest = static_cast<int32_t>(LowestOf(type));
  const std::vector<int32_t> outputs = ReferenceSums(add, lowest);
  for (const int a_step : {0, -1, 1}) {
    for (const int b_step : {0, -1, 1}) {
      const auto found = WithFactors(std::llround(a_factor) + a_step,
                                     std::llround(b_factor) + b_step, lowest, outputs, q.output);
      if (found) return found;
    }
  }
  return std::nullopt;
}

}  // namespace ingot::mcu
