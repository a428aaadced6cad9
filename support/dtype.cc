#include "support/dtype.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

namespace ingot {
namespace {

struct DTypeRow {
  std::string_view name;
  int size;
};

constexpr DTypeRow kDTypes[] = {{"bool", 1},   {"int8", 1},    {"uint8", 1},   {"int16", 2},
                                {"uint16", 2}, {"int32", 4},   {"uint32", 4},  {"int64", 8},
                                {"uint64", 8}, {"float16", 2}, {"float32", 4}, {"float64", 8}};

}  // namespace

std::string_view DTypeName(DType type) { return kDTypes[static_cast<int>(type)].name; }

int SizeOf(DType type) { return kDTypes[static_cast<int>(type)].size; }

std::optional<DType> DTypeFromName(std::string_view name) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int64_t HighestOf(DType type) {
  if (type == DType::kBool) return 1;
  const int bits = std::min(63, 8 * SizeOf(type) - (IsSigned(type) ? 1 : 0));
  return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

int64_t LowestOf(DType type) { return IsSigned(type) ? -HighestOf(type) - 1 : 0; }

Half::Half(double value) : bits(std::signbit(value) ? 0x8000 : 0) {
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) {
    bits |= 0x7e00;
  } else if (magnitude >= 65520) {
    bits |= 0x7c00;
  } else if (magnitude > 0) {
    // The significand's leading one, and any carry out of it, add into the exponent field.
    const int exponent = std::max(std::ilogb(magnitude), -14);
    const int significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
    bits |= ((exponent + 14) << 10) + significand;
  }
}

Half::operator float() const {
  const int exponent = bits >> 10 & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float magnitude = 0;
  if (exponent == 0x1f) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity()
                              : std::numeric_limits<float>::quiet_NaN();
  } else if (exponent == 0) {
    magnitude = fraction * 0x1p-24F;
  } else {
    magnitude = (fraction + 1024) * 0x1p-25F * static_cast<float>(1 << exponent);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace ingot
