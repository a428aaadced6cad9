#include "codegen/kernels/vector/reals.h"

#include <bit>
#include <cstring>

#include "codegen/loops/c_writer.h"
#include "passes/ir/narrow.h"

namespace ingot::simd {

Reals Reals::Of(const Constant& constant) {
  const NarrowForm* form = constant.narrow();
  if (form != nullptr && form->kind == NarrowForm::Kind::kFloat16) return Reals(kFloat16);
  return Reals(form != nullptr && form->kind == NarrowForm::Kind::kBfloat16 ? kBfloat16 : kFloat32);
}

std::string Reals::Value(std::string_view address) const {
  constexpr std::string_view kFormats[] = {"*($0)", "ingot_float16_value(*($0))",
                                           "ingot_bfloat16_value(*($0))"};
  return Substitute(kFormats[kind_], address);
}

std::string Reals::Load(const Simd& simd, std::string_view address) const {
  if (simd.is_scalar()) return Value(address);
  if (kind_ == kFloat32) return simd.Load(address, simd.lanes());
  return Substitute(kind_ == kFloat16 ? "ingot_vf_load_float16($0)" : "ingot_vf_load_bfloat16($0)",
                    address);
}

void Reals::Put(float value, char* to) const {
  auto bits = std::bit_cast<uint32_t>(value);
  if (kind_ == kBfloat16) bits >>= 16;
  if (kind_ == kFloat16) {
    // Nearly every weight is a normal number, whose fields need only be moved.
    const uint32_t fields = ((bits & INT32_MAX) - 0x38000000) >> 13;
    bits = fields >= 0x400 && fields < 0x7c00 ? fields | (bits >> 16 & 0x8000) : Half(value).bits;
  }
  std::memcpy(to, &bits, size());
}

}  // namespace ingot::simd
