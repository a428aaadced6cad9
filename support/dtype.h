#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot {

enum class DType : uint8_t {
  kBool,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
  kF16,
  kF32,
  kF64
};

// NumPy's name for the type, such as "int8".
std::string_view DTypeName(DType type);
std::optional<DType> DTypeFromName(std::string_view name);
int SizeOf(DType type);

constexpr bool IsFloat(DType type) { return type >= DType::kF16; }
constexpr bool IsInteger(DType type) { return type != DType::kBool && !IsFloat(type); }
constexpr bool IsSigned(DType type) {
  return type == DType::kI8 || type == DType::kI16 || type == DType::kI32 || type == DType::kI64;
}
// The range of an integer type. uint64's top is reported as int64's.
int64_t LowestOf(DType type);
int64_t HighestOf(DType type);

// An IEEE 754 binary16 value. Conversion to it rounds to nearest, ties to even.
struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(double value);
  explicit operator float() const;
};

// Calls `visit(T{})` with the C++ type that stores `type`. A bool is stored as 0 or 1 in a uint8_t.
template <typename Visitor>
decltype(auto) VisitDType(DType type, Visitor&& visit) {
  switch (type) {
    case DType::kBool:
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kF16:
      return visit(Half{});
    case DType::kF32:
      return visit(float{});
    case DType::kF64:
      break;
  }
  return visit(double{});
}

}  // namespace ingot
