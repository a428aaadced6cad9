#include <bit>
#include <cmath>
#include <functional>

#include "passes/ir/interpret/primitives.h"
#include "passes/ir/interpret/scalar.h"

namespace ingot::interpret {
namespace {

// Computed with more digits than any result keeps, so that the last bit of the host's maths
// library does not reach a folded constant.
template <typename Wide>
Wide FloatFunction(Fn fn, Wide a, Wide b) {
  switch (fn) {
      // clang-format off
    case Fn::kExp: return std::exp(a);
    case Fn::kExpm1: return std::expm1(a);
    case Fn::kLog: return std::log(a);
    case Fn::kLog1p: return std::log1p(a);
    case Fn::kSqrt: return std::sqrt(a);
    case Fn::kSin: return std::sin(a);
    case Fn::kCos: return std::cos(a);
    case Fn::kTan: return std::tan(a);
    case Fn::kAsin: return std::asin(a);
    case Fn::kAcos: return std::acos(a);
    case Fn::kAtan: return std::atan(a);
    case Fn::kSinh: return std::sinh(a);
    case Fn::kCosh: return std::cosh(a);
    case Fn::kTanh: return std::tanh(a);
    case Fn::kAsinh: return std::asinh(a);
    case Fn::kAcosh: return std::acosh(a);
    case Fn::kAtanh: return std::atanh(a);
    case Fn::kErf: return std::erf(a);
    case Fn::kSigmoid: return 1 / (1 + std::exp(-a));
    case Fn::kFloor: return std::floor(a);
    case Fn::kCeil: return std::ceil(a);
    case Fn::kRoundEven: return std::nearbyint(a);
    case Fn::kRoundAway: return std::round(a);
    case Fn::kPow: return std::pow(a, b);
    case Fn::kAtan2: return std::atan2(a, b);
    case Fn::kNeg: return -a;
    case Fn::kAbs: return std::fabs(a);
    default: return std::fmod(a, b);
      // clang-format on
  }
}

template <typename T>
T IntegerFunction(Fn fn, T a, T b) {
  const bool by_minus_one = std::is_signed_v<T> && b == T(-1);
  switch (fn) {
      // clang-format off
    case Fn::kNeg: return scalar::Sub(T{0}, a);
    case Fn::kAbs: return a > 0 ? a : scalar::Sub(T{0}, a);
    case Fn::kDiv: return b == 0 ? 0 : by_minus_one ? scalar::Sub(T{0}, a) : a / b;
    case Fn::kRem: return b == 0 || by_minus_one ? 0 : a % b;
    case Fn::kNot: return ~a;
    case Fn::kAnd: return a & b;
    case Fn::kOr: return a | b;
    case Fn::kXor: return a ^ b;
    case Fn::kShiftLeft: return scalar::ShiftLeft(a, b);
    case Fn::kShiftRight: return scalar::ShiftRight(a, b);
    case Fn::kLeadingZeros: return std::countl_zero(std::make_unsigned_t<T>(a));
    default: break;
      // clang-format on
  }
  if constexpr (std::is_same_v<T, int16_t> || std::is_same_v<T, int32_t>) {
    if (fn == Fn::kMulHigh) return scalar::MulHigh(a, b);
    if (fn == Fn::kRoundingShiftRight) return scalar::RoundingShiftRight(a, b);
    return scalar::SaturatingShiftLeft(a, b);
  }
  return 0;
}

template <typename T>
T Function(Fn fn, T a, T b) {
  if (fn == Fn::kAdd) return scalar::Add(a, b);
  if (fn == Fn::kSub) return scalar::Sub(a, b);
  if (fn == Fn::kMul) return scalar::Mul(a, b);
  if (fn == Fn::kMin) return a < b ? a : b;
  if (fn == Fn::kMax) return a > b ? a : b;
  if constexpr (std::is_integral_v<T>) {
    return IntegerFunction(fn, a, b);
  } else {
    using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
    return fn == Fn::kDiv ? a / b : static_cast<T>(FloatFunction<Wide>(fn, a, b));
  }
}

template <typename T>
bool Compare(Fn fn, T a, T b) {
  if (fn == Fn::kEqual) return a == b;
  if (fn == Fn::kNotEqual) return a != b;
  return fn == Fn::kLess ? a < b : a <= b;
}

// Reads an operand as if it had the result's shape.
template <typename T>
class Spread {
 public:
  Spread(const Tensor& x, const Shape& shape)
      : step_(x.elements() == 1 ? 0 : 1),
        full_(step_ == 0 ? x : BroadcastTo(x, shape)),
        data_(full_.as<T>().data()) {}
  T operator[](int64_t i) const { return data_[i * step_]; }

 private:
  int64_t step_;
  Tensor full_;
  const T* data_;
};

template <typename T>
Tensor MapElements(Fn fn, const Tensors& in, const TensorType& type) {
  const int64_t count = type.elements();
  const Spread<T> a(in[fn == Fn::kSelect ? 1 : 0], type.shape), b(in.back(), type.shape);
  if (fn == Fn::kSelect) {
    const Spread<uint8_t> condition(in[0], type.shape);
    return Tensor::Build<T>(type, [&](T* out) {
      for (int64_t i = 0; i < count; ++i) out[i] = condition[i] != 0 ? a[i] : b[i];
    });
  }
  if constexpr (std::is_same_v<T, Half>) {
    return {};  // Only a select takes float16.
  } else if (InfoOf(fn).gives_bool) {
    return Tensor::Build<uint8_t>(type, [&](uint8_t* out) {
      for (int64_t i = 0; i < count; ++i) out[i] = Compare(fn, a[i], b[i]);
    });
  } else {
    const bool logical_not = fn == Fn::kNot && type.dtype == DType::kBool;
    return Tensor::Build<T>(type, [&](T* out) {
      for (int64_t i = 0; i < count; ++i)
        out[i] = logical_not ? a[i] == 0 : Function(fn, a[i], b[i]);
    });
  }
}

// The casts that weights take, without the detour through 64 bits.
template <typename From>
Tensor WidenedToFloat(const Tensor& x, const TensorType& type) {
  return Tensor::Build<float>(type, [&](float* out) {
    for (const From value : x.as<From>()) *out++ = static_cast<float>(value);
  });
}

}  // namespace

Tensor Run(const op::Map& map, const Tensors& in, const TensorType& type) {
  return VisitDType(in.back().dtype(),
                    [&]<typename T>(T) { return MapElements<T>(map.fn, in, type); });
}

Tensor Run(const op::Cast&, const Tensors& in, const TensorType& type) {
  const Tensor& x = in[0];
  if (type.dtype == DType::kF32) {
    return VisitDType(x.dtype(), [&]<typename T>(T) { return WidenedToFloat<T>(x, type); });
  }
  if (IsFloat(x.dtype()) || IsFloat(type.dtype)) return Tensor::FromDoubles(type, x.ToDoubles());
  return Tensor::FromInts(type, x.ToInts());
}

}  // namespace ingot::interpret
