#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "passes/ir/fixed_point.h"

// Layers on quantised tensors, with the same bits as TensorFlow Lite Micro's reference kernels.
// The TFLite importer and passes/integers both build from these.
namespace ingot {

inline bool IsUsableScale(double scale) { return scale > 0 && std::isfinite(scale); }

// From and to float32.
Value Quantized(Value real, const Affine& to, Rounding rounding);
Value Dequantized(Value x, const Affine& from);
// Whole numbers, of any type, that are limited to the range of `type` and cast to it.
Value Saturated(Value x, DType type);
Value Converted(Value x, const Affine& from, const Affine& to);

// A uint8 tensor and its zero point stand for the same floats as both less 128, and tuned kernels
// take int8. These shift an 8-bit tensor that way and back, and cancel against each other.
Value ToInt8(Value stored);
Value FromInt8(Value int8, DType stored);

// If `x` only moves or chooses the elements of some tensors: the same moves, of what `replace`
// gives for each of those. Absent if it gives nothing for one.
Value ThroughMoves(Value x, const std::function<Value(Value)>& replace);

// While it lives, new nodes have the origin of the one that computes `x`.
class OriginScope {
 public:
  explicit OriginScope(Value x) : b_(x.builder()), outer_(b_.origin()) {
    if (x.producer() != nullptr) b_.SetOrigin(x.producer()->origin);
  }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { b_.SetOrigin(std::move(outer_)); }

 private:
  Builder& b_;
  std::string outer_;
};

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
// The same for 8 bits, from the Q0 exponential of each distance below the largest of a row.
Value SoftmaxByTable(Value x, Value table, DType result);
Affine SoftmaxAffine(DType input, DType result);
// Over the last axis of int8, giving scale 1/16 and zero point 127.
Value QuantizedLogSoftmax(Value x, double input_scale);

}  // namespace ingot
