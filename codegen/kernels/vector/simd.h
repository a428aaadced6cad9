#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "codegen/target/target.h"
#include "passes/ir/ops.h"
#include "support/cores.h"

namespace ingot::simd {

// A target's vector registers, and how C spells operations on them. The vector spellings name the
// functions of codegen/runtime/vector*.c. With one lane, a vector is a float in strict C99.
//
// Floats are held in float lanes, and every other type in 32-bit integer lanes.
class Simd {
 public:
  explicit Simd(const Target& target, bool saves_ram = false);

  // Without vectors, one of a single lane.
  const VectorUnit& unit() const { return *unit_; }
  const Target& target() const { return *target_; }
  int lanes() const { return lanes_; }
  int bytes() const { return 4 * lanes_; }
  int registers() const { return unit_->registers; }
  bool is_scalar() const { return lanes_ == 1; }
  // Whether a kernel's rows are whole lines of its image, so that a driver can keep few of them.
  bool keeps_lines() const { return is_scalar() || saves_ram_; }
  bool is_x86() const { return isa_ == Isa::kX86; }
  bool is_neon() const { return unit_->operand == VectorUnit::kByLane; }
  // Whether one instruction multiplies and adds four bytes per lane.
  bool has_byte_dot() const { return unit_->bytes >= VectorUnit::kDot; }
  // Whether lanes can hold `type`.
  bool Holds(DType type) const;

  std::string_view Type(DType type = DType::kF32) const;
  std::string Zero(DType type = DType::kF32) const;
  std::string Splat(std::string_view scalar, DType type = DType::kF32) const;
  // These touch `count` elements at `address`, and nothing past them. Store gives a statement.
  std::string Load(std::string_view address, int64_t count, DType type = DType::kF32) const;
  std::string Store(std::string_view address, std::string_view value, int64_t count,
                    DType type = DType::kF32) const;
  // sum + a * b, on floats.
  std::string Fma(std::string_view sum, std::string_view a, std::string_view b) const;
  // One step of a reduction. Operands may be evaluated twice.
  std::string Combined(Combine combine, std::string_view sofar, std::string_view next,
                       DType type = DType::kF32) const;
  // A statement for one step of a long float sum. The variable `excess` starts at zero.
  std::string AddCompensated(std::string_view sum, std::string_view term,
                             std::string_view excess) const;

 private:
  const Target* target_;
  Isa isa_;
  int lanes_;
  bool saves_ram_;
  const VectorUnit* unit_;
};

}  // namespace ingot::simd
