#pragma once

#include <string>
#include <vector>

#include "passes/ir/ops.h"

// The IR's scalar operations as C99 expressions without undefined behaviour. Operands must be
// variables or literals, since they may be mentioned twice.
namespace ingot {

// `type` is that of the last operand.
std::string MapExpression(Fn fn, DType type, const std::vector<std::string>& operands);
std::string CastExpression(DType from, DType to, const std::string& operand);
std::string CombineExpression(Combine combine, DType type, const std::string& sofar,
                              const std::string& next);

// Whether a running sum of so many terms would lose the last digits of their mean, or whole terms.
// Such a sum carries its rounding error along.
inline bool IsLongFloatSum(Combine combine, DType type, int64_t terms) {
  return combine == Combine::kSum && type == DType::kF32 && terms > 64;
}

}  // namespace ingot
