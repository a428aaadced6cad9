#pragma once

#include "passes/ir/build.h"

// What ONNX's attention operators share with those of ONNX Runtime.
namespace ingot::onnx_import {

// [batch, length, heads * size] as [batch, heads, length, size], and back. SplitHeads passes a
// tensor of four axes as it is.
Value SplitHeads(Value x, int64_t heads);
Value JoinHeads(Value x);

// 1 / sqrt(size), for queries and keys of [batch, heads, length, size].
double DefaultScale(Value q, Value k);

// a * b, where each head of `b` serves several consecutive heads of `a`.
Value GroupedProduct(Value a, Value b);

// Limits `scores` smoothly to +-cap, if that is positive.
Value SoftCapped(Value scores, double cap);

// Turns pairs of leading elements on the last of the four axes of `x`, one pair for each element on
// the last axis of `cos` and `sin`. A pair is adjacent if `interleaved`, and else half of them
// apart.
Value Rotated(Value x, Value cos, Value sin, bool interleaved);

}  // namespace ingot::onnx_import
