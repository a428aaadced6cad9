#include "codegen/kernels/mcu/constants.h"

#include <algorithm>

#include "codegen/loops/c_writer.h"

namespace ingot::mcu {

bool IsWithin(const Requantize& output, DType type) {
  return LowestOf(type) <= output.min && output.min <= output.max &&
         output.max <= HighestOf(type) && output.zero_point >= INT16_MIN &&
         output.zero_point <= INT16_MAX;
}

int64_t RowsOf(const Shape& shape) {
  const auto first =
      std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size > 1; });
  return first == shape.end() ? 1 : *first;
}

PackedBlock BlockOfWords(const Words& words) {
  return BlockOf(std::string(reinterpret_cast<const char*>(words.data()), 4 * words.size()));
}

bool IsShrink(Rescale rescale) {
  return rescale.multiplier >= 1 << 30 && rescale.shift <= 0 && rescale.shift >= -30;
}

void AppendShrink(Rescale rescale, Words& words) {
  const int32_t right = -rescale.shift;
  words.insert(words.end(),
               {rescale.multiplier << 1, right, (1 << right) >> 1, right > 0 ? -1 : 0});
}

bool ClampsToType(const Requantize& output, DType type) {
  return output.min == LowestOf(type) && output.max == HighestOf(type);
}

std::string Bounded(std::string_view value, DType type, bool to_type) {
  if (!to_type)
    return Substitute("($type)ingot_bound($value, min, max)", "type"_a = CType(type),
                      "value"_a = value);
  return Substitute("ingot_saturate_$type($value)", "type"_a = DTypeName(type), "value"_a = value);
}

}  // namespace ingot::mcu
