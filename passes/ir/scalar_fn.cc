#include "passes/ir/scalar_fn.h"

#include <iterator>

namespace ingot {

const FnInfo& InfoOf(Fn fn) {
  using enum FnDomain;
  static constexpr FnInfo kRows[] = {
      {"exp", 1, kFloat},
      {"expm1", 1, kFloat},
      {"log", 1, kFloat},
      {"log1p", 1, kFloat},
      {"sqrt", 1, kFloat},
      {"sin", 1, kFloat},
      {"cos", 1, kFloat},
      {"tan", 1, kFloat},
      {"asin", 1, kFloat},
      {"acos", 1, kFloat},
      {"atan", 1, kFloat},
      {"sinh", 1, kFloat},
      {"cosh", 1, kFloat},
      {"tanh", 1, kFloat},
      {"asinh", 1, kFloat},
      {"acosh", 1, kFloat},
      {"atanh", 1, kFloat},
      {"erf", 1, kFloat},
      {"sigmoid", 1, kFloat},
      {"floor", 1, kFloat},
      {"ceil", 1, kFloat},
      {"round_even", 1, kFloat},
      {"round_away", 1, kFloat},
      {"pow", 2, kFloat},
      {"atan2", 2, kFloat},
      {"neg", 1, kNumber},
      {"abs", 1, kNumber},
      {"add", 2, kNumber},
      {"sub", 2, kNumber},
      {"mul", 2, kNumber},
      {"div", 2, kNumber},
      {"rem", 2, kNumber},
      {"min", 2, kAny},
      {"max", 2, kAny},
      {"equal", 2, kAny, true},
      {"not_equal", 2, kAny, true},
      {"less", 2, kAny, true},
      {"less_equal", 2, kAny, true},
      {"select", 3, kAny},
      {"not", 1, kBits},
      {"and", 2, kBits},
      {"or", 2, kBits},
      {"xor", 2, kBits},
      {"shift_left", 2, kInteger},
      {"shift_right", 2, kInteger},
      {"leading_zeros", 1, kInteger},
      {"mul_high", 2, kFixedPoint},
      {"rounding_shift_right", 2, kFixedPoint},
      {"saturating_shift_left", 2, kFixedPoint},
  };
  static_assert(std::size(kRows) == static_cast<int>(Fn::kSaturatingShiftLeft) + 1);
  return kRows[static_cast<int>(fn)];
}

}  // namespace ingot
