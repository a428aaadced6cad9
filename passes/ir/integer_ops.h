#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "passes/ir/fixed_point.h"

// Layers on quantised tensors, with the same bits as TensorFlow Lite Micro's reference kernels.
// The TFLite importer and the quantiser both build from these.
namespace ingot {

// How integers stand for real numbers: real = scale * (stored - zero_point).
struct Affine {
  DType dtype = DType::kI8;
  float scale = 1;
  int32_t zero_point = 0;

  // The stored value nearest to `real`.
  int32_t Nearest(float real) const;
  // Ends a layer in this form, limited to the real numbers from `low` to `high`.
  Requantize Limited(std::vector<Rescale> rescales, float low = -HUGE_VALF,
                     float high = HUGE_VALF) const;
  bool operator==(const Affine&) const = default;
};

// From and to float32. Ties round away from zero, and NaN becomes the lowest value.
Value Quantized(Value real, const Affine& to);
Value Dequantized(Value x, const Affine& from);
// Whole numbers, of any type, that are limited to the range of `type` and cast to it.
Value Saturated(Value x, DType type);
Value Converted(Value x, const Affine& from, const Affine& to);

using Elementwise = std::function<Value(Value)>;
// function(x). For an 8-bit `x` it is evaluated now, on every value, and becomes a table.
Value Tabulated(Value x, const Elementwise& function);
// A function of real numbers on a quantised tensor: a table, which for 16 bits is interpolated.
Value QuantizedFunction(Value x, const Affine& from, const Affine& to, const Elementwise& function);

// The product of rows[..., K] and weights[N, K], as the QConv `layer`, whose window is set here.
Value QuantizedDense(Value rows, Value weights, op::QConv layer);
// a[..., M, K] times b[..., K, N], whose leading axes broadcast. `layer` gets no bias.
Value QuantizedMatMul(Value a, Value b, op::QConv layer);

// The parameters of a + b. The caller may narrow the output's limits.
op::QAdd QuantizedAdd(const Affine& a, const Affine& b, const Affine& to);
Value QuantizedSum(Value x, const Affine& from, const Affine& to, const std::vector<int64_t>& axes,
                   bool mean);

// Over the last axis. The result has the one form that the kernels know: see SoftmaxAffine().
Value QuantizedSoftmax(Value x, double input_scale, DType result);
Affine SoftmaxAffine(DType input, DType result);
// Over the last axis of int8, giving scale 1/16 and zero point 127.
Value QuantizedLogSoftmax(Value x, double input_scale);

}  // namespace ingot
