#pragma once

#include <complex>
#include <vector>

#include "passes/ir/build.h"

// Fast Fourier transforms along the last axis, by mixed radices. A spectrum has one more axis, for
// its real and imaginary parts. Floats are not scaled on the way forward. int16 and int32 are
// divided by each radix as they go, either way, and round as TensorFlow Lite Micro's do.
namespace ingot {

// Fours, then twos, threes and fives. Their product is less than `length` if it has other factors.
std::vector<int> RadicesOf(int64_t length);
bool HasFastTransform(int64_t length);
inline bool HasFastRealTransform(int64_t length) {
  return length >= 4 && length % 2 == 0 && HasFastTransform(length / 2);
}

// The root of unity number `index` of `count`, clockwise unless `inverse`, as `type` holds it.
std::complex<double> Twiddle(DType type, int64_t index, int64_t count, bool inverse = false);
// The factor that separates bin `index` of a real transform from one of `half` complex points.
std::complex<double> SplitTwiddle(DType type, int64_t index, int64_t half, bool inverse = false);

// The first length / 2 + 1 bins of the real `x`, which is cut or padded to `length`. For floats of
// a length without a fast transform, it is a matrix product.
Value RealFourier(Value x, int64_t length);
Value DecomposeRealFourier(Value x, int64_t length);
// The `length` real samples whose spectrum starts with these length / 2 + 1 bins.
Value InverseRealFourier(Value spectrum, int64_t length);
// For floats, from and to [..., n, 2]. The inverse divides by n.
Value ComplexFourier(Value x, bool inverse);

}  // namespace ingot
