#pragma once

#include <string>

#include "codegen/kernels/vector/simd.h"
#include "passes/ir/constant.h"

namespace ingot::simd {

// How packed constants hold floats.
class Reals {
 public:
  enum Kind : uint8_t { kFloat32, kFloat16, kBfloat16 };

  explicit Reals(int64_t kind = kFloat32) : kind_(static_cast<Kind>(kind)) {}
  // As the file held those of `constant`.
  static Reals Of(const Constant& constant);

  Kind kind() const { return kind_; }
  int64_t size() const { return kind_ == kFloat32 ? 4 : 2; }
  std::string_view type() const { return kind_ == kFloat32 ? "float" : "uint16_t"; }

  // The float, and the vector, at a pointer to type().
  std::string Value(std::string_view address) const;
  std::string Load(const Simd& simd, std::string_view address) const;
  // Stores a float that this kind holds exactly.
  void Put(float value, char* to) const;

 private:
  Kind kind_;
};

}  // namespace ingot::simd
