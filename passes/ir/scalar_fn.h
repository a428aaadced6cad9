#pragma once

#include <cstdint>
#include <string_view>

namespace ingot {

// The scalar functions of op::Map. Operands have one type, which is also the result's, unless a
// comment says otherwise. Every function is total: integers wrap, and nothing traps.
enum class Fn : uint8_t {
  // Floats only.
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSqrt,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kFloor,
  kCeil,
  kRoundEven,
  kRoundAway,
  kPow,
  kAtan2,
  // Floats and integers.
  kNeg,
  kAbs,
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers round towards zero, and x / 0 is 0.
  kRem,  // Has the sign of the dividend. For integers x % 0 is 0.
  // Any type.
  kMin,  // a < b ? a : b, so a NaN in `b` comes through.
  kMax,  // a > b ? a : b.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,  // These four give a bool.
  kSelect,     // (bool, a, b).
  // Integers and bool.
  kNot,
  kAnd,
  kOr,
  kXor,
  // Integers only. A shift by a negative count, or by the width or more, shifts every bit out.
  kShiftLeft,
  kShiftRight,  // Arithmetic for signed types.
  kLeadingZeros,
  // TensorFlow Lite's fixed-point steps, on int16 and int32. Counts are clamped to 0..width-1.
  kMulHigh,             // The high half of 2ab, rounded with ties upwards; saturates.
  kRoundingShiftRight,  // a / 2^b, rounded with ties away from zero.
  kSaturatingShiftLeft,
};

enum class FnDomain : uint8_t { kFloat, kNumber, kAny, kBits, kInteger, kFixedPoint };

struct FnInfo {
  std::string_view name;
  int arity;
  FnDomain domain;
  bool gives_bool = false;
};

const FnInfo& InfoOf(Fn fn);

}  // namespace ingot
