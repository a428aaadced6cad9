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

}  // namespace ingot
