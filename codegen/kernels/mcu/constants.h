#pragma once

#include <cstdint>
#include <vector>

#include "codegen/loops/emitter.h"

// What the kernels can take, and the constants that runtime/mcu_rescale.c reads.
namespace ingot::mcu {

inline bool IsNarrow(DType type) {
  return type == DType::kI8 || type == DType::kU8 || type == DType::kI16;
}
// Whether the tensor has elements, and is small enough for sizes and offsets of type int32_t.
inline bool IsAddressable(const TensorType& type) {
  return type.bytes() > 0 && type.bytes() <= int64_t{1} << 29;
}
// Whether the clamp is a range of `type`, and the zero point fits 16 bits.
bool IsWithin(const Requantize& output, DType type);

// How many rows an elementwise kernel has: the first size that is not 1.
int64_t RowsOf(const Shape& shape);

using Words = std::vector<int32_t>;

PackedBlock BlockOfWords(const Words& words);

// Whether an `ingot_shrink` can hold the rescale.
bool IsShrink(Rescale rescale);
// Appends the four words of an `ingot_shrink`.
void AppendShrink(Rescale rescale, Words& words);

// Whether the clamp is the whole range of `type`, which one instruction saturates to.
bool ClampsToType(const Requantize& output, DType type);
// C for `value` as a `type`: saturated if `to_type`, or else held between `min` and `max`.
std::string Bounded(std::string_view value, DType type, bool to_type);

}  // namespace ingot::mcu
