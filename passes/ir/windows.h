#pragma once

#include <functional>

#include "passes/ir/build.h"

// Convolution and pooling for importers. Tensors are [batch, spatial..., channels] and weights
// [outputs, window..., channels / groups]. One spatial axis becomes two, with a height of 1, so
// that emitters need to know only that case.
namespace ingot {

// Sets the padding that gives ceil(size / stride) outputs. An odd amount's larger half goes after.
void PadToSame(Window& window, const Shape& input, bool larger_half_before = false);

// Adds an op::Conv, op::QConv, op::Pool or op::QAveragePool.
Value AddWindowed(Op op, std::vector<Value> operands);

inline Value Conv(Value x, Value weights, Window window, int64_t groups = 1) {
  return AddWindowed(op::Conv{std::move(window), groups}, {x, weights});
}
inline Value Pool(Value x, Window window, Combine combine) {
  return AddWindowed(op::Pool{std::move(window), combine}, {x});
}
// How many input elements each window covers, shaped to broadcast against the pooled result.
// `input` is as far short of its bounds as `pooled`, if that is given.
Value WindowCounts(Builder& b, const Shape& input, const Window& window, DType type,
                   Value pooled = {});

// Makes an ordinary convolution with the given weights and window, and applies the layer's bias,
// rescale and activation. Output channel c of the layer is `phases` adjacent channels there, so
// values per channel must each be repeated `phases` times.
using PhaseConv = std::function<Value(Value weights, const Window& window, int64_t phases)>;

// A transposed convolution: input position i adds weights[k] to output position
// i * stride + k * dilation - pad_before. `output` gives the result's spatial sizes, and
// `zero_weight` the stored value of a weight of zero. It becomes a convolution with one channel per
// output phase, and a shuffle, so every tuned convolution serves it.
Value TransposedConv(Value x, Value weights, const Window& window, const Shape& output,
                     Operand zero_weight, const PhaseConv& conv);

}  // namespace ingot
