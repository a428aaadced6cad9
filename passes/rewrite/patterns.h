#pragma once

#include <optional>

#include "passes/ir/build.h"

// Questions that rewrite rules ask about values.
namespace ingot {

// The number that every element of a small constant equals, if there is one.
std::optional<double> UniformValue(Value x);

// Whether `x` is `number`, to within the rounding of an exporter.
bool IsAbout(Value x, double number);

// The operands of a commutative `fn` as (other, constant), if `x` is one with a constant operand.
std::optional<std::pair<Value, Value>> WithConstant(Value x, Fn fn);

// Whether a constant that is broadcast against a tensor varies along the last axis only.
bool IsPerChannel(Value constant, Value tensor);

}  // namespace ingot
