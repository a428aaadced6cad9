#include "passes/rewrite/patterns.h"

#include <algorithm>
#include <cmath>

namespace ingot {

std::optional<double> UniformValue(Value x) {
  constexpr int64_t kLargestInspected = 4096;
  if (x.As<op::Broadcast>()) return UniformValue(x.operand(0));
  if (!x.constant() || x.elements() == 0 || x.elements() > kLargestInspected) return std::nullopt;
  const std::vector<double> values = x.constant()->Load().ToDoubles();
  if (std::count(values.begin(), values.end(), values[0]) != values.size()) return std::nullopt;
  return values[0];
}

bool IsAbout(Value x, double number) {
  const std::optional<double> value = x.elements() == 1 ? UniformValue(x) : std::nullopt;
  return value && std::fabs(*value - number) <= 1e-6 * std::fabs(number);
}

std::optional<std::pair<Value, Value>> WithConstant(Value x, Fn fn) {
  if (!x.Is(fn)) return std::nullopt;
  if (x.operand(1).is_stored()) return std::pair(x.operand(0), x.operand(1));
  if (x.operand(0).is_stored()) return std::pair(x.operand(1), x.operand(0));
  return std::nullopt;
}

bool IsPerChannel(Value constant, Value tensor) {
  if (constant.rank() > tensor.rank()) return false;
  return constant.elements() == 1 ||
         (constant.elements() == constant.dim(-1) && constant.dim(-1) == tensor.dim(-1));
}

}  // namespace ingot
