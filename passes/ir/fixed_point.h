#pragma once

#include <cstdint>
#include <vector>

#include "passes/ir/build.h"

// TensorFlow Lite's fixed-point arithmetic, on numbers and on graph values.
namespace ingot {

// The Rescale nearest to `factor`. Throws `invalid-model` if it is negative or not finite. A factor
// below 2^-32 gives zero.
Rescale RescaleOf(double factor);

// RoundingShiftRight(MulHigh(x << max(shift, 0), multiplier), max(-shift, 0)): two roundings.
int32_t Rescaled(int32_t x, Rescale rescale);

// The same for an int32 value, with one rescale or one per element of the last axis. An int64 value
// is instead multiplied by the multiplier's top 16 bits and rounded once, as in 16x8 models.
// Gives int32.
Value Rescaled(Value x, const std::vector<Rescale>& rescales);

// An int32 or int64 accumulator as an output of `type`.
Value Requantized(Value accumulator, const Requantize& output, DType type);

// x - zero_point, as int32.
Value Centered(Value x, int32_t zero_point);

}  // namespace ingot
