#pragma once

#include <optional>

#include "passes/ir/build.h"

// Random numbers as a pure function of a state, which is uint32 {seed, draws so far}. Their bits
// come from integer arithmetic alone, so every target has the same stream.
namespace ingot {

// The initial value of that state, by which it is known among a model's states.
const Constant& InitialSeed();
std::optional<size_t> FindSeedState(const Model& model);

// The state for the next draw.
Value NextDraw(Value state);

// Floats of `type`. Draws from one state differ if their `stream` does.
Value RandomUniform(Value state, uint32_t stream, const TensorType& type);  // In [0, 1).
Value RandomNormal(Value state, uint32_t stream, const TensorType& type);
// int32[rows, count]: classes in proportion to the exponentials of logits[rows, classes].
Value RandomClasses(Value state, uint32_t stream, Value logits, int64_t count);

}  // namespace ingot
