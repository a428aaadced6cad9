#pragma once

#include <optional>

#include "passes/import/onnx/call.h"
#include "passes/import/onnx/operators/convolution.h"

// Conversions between floats, ONNX's 8-bit tensors and the int8 that tuned kernels take.
namespace ingot::onnx_import {

// A uint8 tensor and its zero point stand for the same floats as both less 128. These shift an
// 8-bit tensor that way and back, and cancel against each other.
Value ToInt8(Value stored);
Value FromInt8(Value int8, DType stored);
// Whether `x` is a uint8 tensor that FromInt8 made.
bool IsShiftedInt8(Value x);

bool IsUsableScale(double scale);
// The parameters of 8-bit or int32 integers, if they are known now and fit integer kernels.
std::optional<Dequantized> KnownQuantization(Value integers, Value scale, Value zero, int64_t axis);
// The floats, which remember where they came from.
Item ItemOf(Dequantized source);

// Quantises by the item's integer form, if it has one. Otherwise computes in floats, unless `x` is
// an elementwise function of one int8 tensor: that becomes a table.
Value QuantizeToInt8(const Item& x, const Int8Format& format);

// The int32 sums of a convolution of two int8 tensors less their zero points.
Value RawConv(Value x, int32_t x_zero, Value weights, int32_t weight_zero, const Window& window,
              int64_t groups);
// x[..., depth] times the transpose of weights[outputs, depth], as a 1x1 convolution.
Value ApplyDense(Value x, Value weights, const ConvKernel& kernel);

}  // namespace ingot::onnx_import
