#include "codegen/kernels/vector/simd.h"

#include "codegen/loops/c_writer.h"
#include "codegen/loops/scalar_c.h"
#include "support/cores.h"

namespace ingot::simd {

Simd::Simd(const Target& target, bool saves_ram)
    : isa_(target.isa),
      lanes_(target.lanes()),
      // Without an FPU every product is a call, which a large tile would only repeat in flash.
      registers_(target.vectors ? target.vectors->registers
                 : target.fpu   ? 32
                                : 10),
      has_byte_dot_(target.vectors && target.vectors->has_byte_dot),
      saves_ram_(saves_ram) {}

bool Simd::Holds(DType type) const {
  return type == DType::kF32 ||
         (!is_scalar() && (SizeOf(type) == 1 || type == DType::kI16 || type == DType::kI32));
}

std::string_view Simd::Type(DType type) const {
  if (is_scalar()) return "float";
  return type == DType::kF32 ? "ingot_vf" : "ingot_vi";
}

std::string Simd::Zero(DType type) const {
  return is_scalar() ? "0.0f" : Substitute("$0_zero()", Type(type));
}

std::string Simd::Splat(std::string_view scalar, DType type) const {
  return is_scalar() ? std::string(scalar) : Substitute("$0_splat($1)", Type(type), scalar);
}

std::string Simd::Load(std::string_view address, int64_t count, DType type) const {
  if (is_scalar()) return Substitute("*($0)", address);
  if (SizeOf(type) == 1) {
    return Substitute("ingot_vi_load_bytes($0, $1, $2)", address, count, IsSigned(type) ? 1 : 0);
  }
  if (type == DType::kI16) return Substitute("ingot_vi_load_halves($0, $1)", address, count);
  if (count == lanes_) return Substitute("$0_load($1)", Type(type), address);
  return Substitute("$0ingot_vf_load_first($1, $2)", type == DType::kF32 ? "" : "(ingot_vi)",
                    address, count);
}

std::string Simd::Store(std::string_view address, std::string_view value, int64_t count,
                        DType type) const {
  if (is_scalar()) return Substitute("*($0) = $1;", address, value);
  if (SizeOf(type) == 1) {
    return Substitute("ingot_vi_store_bytes($0, $1, $2);", address, value, count);
  }
  if (type == DType::kI16)
    return Substitute("ingot_vi_store_halves($0, $1, $2);", address, value, count);
  const std::string bits = Substitute(type == DType::kF32 ? "$0" : "(ingot_vf)($0)", value);
  if (count == lanes_) return Substitute("ingot_vf_store($0, $1);", address, bits);
  return Substitute("ingot_vf_store_first($0, $1, $2);", address, bits, count);
}

std::string Simd::Fma(std::string_view sum, std::string_view a, std::string_view b) const {
  return Substitute(is_scalar() ? "$0 + $1 * $2" : "ingot_vf_fma($0, $1, $2)", sum, a, b);
}

std::string Simd::Combined(Combine combine, std::string_view sofar, std::string_view next,
                           DType type) const {
  if (is_scalar()) return CombineExpression(combine, type, std::string(sofar), std::string(next));
  std::string_view format = combine == Combine::kSum ? "$0 + $1" : "$0 * $1";
  const bool is_float = type == DType::kF32;
  if (combine == Combine::kMin)
    format = is_float ? "ingot_vf_minimum($1, $0)" : "ingot_vi_min($1, $0)";
  if (combine == Combine::kMax)
    format = is_float ? "ingot_vf_maximum($1, $0)" : "ingot_vi_max($1, $0)";
  return Substitute(format, sofar, next);
}

std::string Simd::AddCompensated(std::string_view sum, std::string_view term,
                                 std::string_view excess) const {
  return Substitute("$0 = ingot$1_add_compensated($0, $2, &$3);", sum, is_scalar() ? "" : "_vf",
                    term, excess);
}

}  // namespace ingot::simd
