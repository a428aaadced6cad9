#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "passes/ir/ops.h"

// The scalar functions of the IR whose meaning C++ does not already give. See
// passes/ir/scalar_fn.h.
namespace ingot::scalar {

template <typename T>
constexpr int kBits = 8 * sizeof(T);

// Integer arithmetic is done in this type, where overflow wraps.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T Add(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
}
template <typename T>
T Sub(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
}
template <typename T>
T Mul(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
}

template <typename T>
T Combined(Combine combine, T sofar, T next) {
  switch (combine) {
    case Combine::kSum:
      return Add(sofar, next);
    case Combine::kProduct:
      return Mul(sofar, next);
    case Combine::kMin:
      return next < sofar || std::isnan(next) ? next : sofar;
    case Combine::kMax:
      return next > sofar || std::isnan(next) ? next : sofar;
    case Combine::kReplace:
      break;
  }
  return next;
}

template <typename T>
T ShiftLeft(T a, T count) {
  return static_cast<uint64_t>(count) < kBits<T> ? static_cast<T>(uint64_t(a) << count) : T{0};
}
template <typename T>
T ShiftRight(T a, T count) {
  if (static_cast<uint64_t>(count) < kBits<T>) return static_cast<T>(a >> count);
  return static_cast<T>(std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0);
}

template <typename T>
T Saturated(int64_t value) {
  return static_cast<T>(
      std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}
template <typename T>
T MulHigh(T a, T b) {
  return Saturated<T>((int64_t{a} * b + (int64_t{1} << (kBits<T> - 2))) >> (kBits<T> - 1));
}
template <typename T>
T RoundingShiftRight(T a, T count) {
  const int n = std::clamp<int>(count, 0, kBits<T> - 1);
  const int64_t magnitude = ((a < 0 ? -int64_t{a} : a) + (int64_t{1} << n >> 1)) >> n;
  return static_cast<T>(a < 0 ? -magnitude : magnitude);
}
template <typename T>
T SaturatingShiftLeft(T a, T count) {
  return Saturated<T>(a * (int64_t{1} << std::clamp<int>(count, 0, kBits<T> - 1)));
}

}  // namespace ingot::scalar
