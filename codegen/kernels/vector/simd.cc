#include "codegen/kernels/vector/simd.h"

#include "codegen/loops/c_writer.h"
#include "codegen/loops/scalar_c.h"

namespace ingot::simd {

Simd::Simd(const Target& target, bool saves_ram)
    : target_(&target), isa_(target.isa), lanes_(target.lanes()), saves_ram_(saves_ram) {
  // Without an FPU every product is a call, which a large tile would only repeat in flash.
  static const VectorUnit kFpu{.lanes = 1}, kSoftFloat{.lanes = 1, .registers = 10};
  unit_ = target.vectors ? target.vectors : target.fpu ? &kFpu : &kSoftFloat;
}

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
  return is_scalar()
             ? std::string(scalar)
             : Substitute("${type}_splat($scalar)", "type"_a = Type(type), "scalar"_a = scalar);
}

std::string Simd::Load(std::string_view address, int64_t count, DType type) const {
  if (is_scalar()) return Substitute("*($0)", address);
  if (SizeOf(type) == 1) {
    return Substitute("ingot_vi_load_bytes($address, $count, $signed)", "address"_a = address,
                      "count"_a = count, "signed"_a = IsSigned(type) ? 1 : 0);
  }
  if (type == DType::kI16)
    return Substitute("ingot_vi_load_halves($address, $count)", "address"_a = address,
                      "count"_a = count);
  if (count == lanes_)
    return Substitute("${type}_load($address)", "type"_a = Type(type), "address"_a = address);
  return Substitute("${cast}ingot_vf_load_first($address, $count)",
                    "cast"_a = type == DType::kF32 ? "" : "(ingot_vi)", "address"_a = address,
                    "count"_a = count);
}

std::string Simd::Store(std::string_view address, std::string_view value, int64_t count,
                        DType type) const {
  if (is_scalar())
    return Substitute("*($address) = $value;", "address"_a = address, "value"_a = value);
  if (SizeOf(type) == 1) {
    return Substitute("ingot_vi_store_bytes($address, $value, $count);", "address"_a = address,
                      "value"_a = value, "count"_a = count);
  }
  if (type == DType::kI16)
    return Substitute("ingot_vi_store_halves($address, $value, $count);", "address"_a = address,
                      "value"_a = value, "count"_a = count);
  const std::string bits = Substitute(type == DType::kF32 ? "$0" : "(ingot_vf)($0)", value);
  if (count == lanes_)
    return Substitute("ingot_vf_store($address, $value);", "address"_a = address, "value"_a = bits);
  return Substitute("ingot_vf_store_first($address, $value, $count);", "address"_a = address,
                    "value"_a = bits, "count"_a = count);
}

std::string Simd::Fma(std::string_view sum, std::string_view a, std::string_view b) const {
  return Substitute(is_scalar() ? "$sum + $a * $b" : "ingot_vf_fma($sum, $a, $b)", "sum"_a = sum,
                    "a"_a = a, "b"_a = b);
}

std::string Simd::Combined(Combine combine, std::string_view sofar, std::string_view next,
                           DType type) const {
  if (is_scalar()) return CombineExpression(combine, type, std::string(sofar), std::string(next));
  std::string_view format = combine == Combine::kSum ? "$sofar + $next" : "$sofar * $next";
  const bool is_float = type == DType::kF32;
  if (combine == Combine::kMin)
    format = is_float ? "ingot_vf_minimum($next, $sofar)" : "ingot_vi_min($next, $sofar)";
  if (combine == Combine::kMax)
    format = is_float ? "ingot_vf_maximum($next, $sofar)" : "ingot_vi_max($next, $sofar)";
  return Substitute(format, "sofar"_a = sofar, "next"_a = next);
}

std::string Simd::AddCompensated(std::string_view sum, std::string_view term,
                                 std::string_view excess) const {
  return Substitute("$sum = ingot${vector}_add_compensated($sum, $term, &$excess);", "sum"_a = sum,
                    "vector"_a = is_scalar() ? "" : "_vf", "term"_a = term, "excess"_a = excess);
}

}  // namespace ingot::simd
