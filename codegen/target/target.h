#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

enum class Isa : uint8_t { kPortable, kArmM, kRiscv, kX86, kAarch64 };

// What generated code may use, and how it is built.
struct Target {
  std::string name;  // The core with its features, such as "cortex-m4+nofp".
  std::string core;  // Such as "cortex-m4".
  Isa isa = Isa::kPortable;

  bool thumb2 = false;   // Armv7-M or later: 32-bit instructions, long multiplies, unaligned loads.
  bool dsp = false;      // Arm's DSP extension.
  bool mve = false;      // Helium.
  bool fpu = false;      // Single-precision floating point in hardware.
  bool avx512 = false;   // An x86 target without it has AVX2 and FMA.
  bool vnni = false;     // AVX-512 VNNI.
  bool dotprod = false;  // AArch64's SDOT and UDOT.

  std::vector<std::string> cflags;
  // The memories of a chip or board, in bytes. Zero if unknown.
  int64_t ram_bytes = 0;
  int64_t flash_bytes = 0;

  // Whether it runs Linux: memory is plentiful and there are threads.
  bool is_hosted() const { return isa == Isa::kX86 || isa == Isa::kAarch64; }
  // How many floats a vector of its float kernels holds.
  int lanes() const { return !is_hosted() ? 1 : isa == Isa::kAarch64 ? 4 : avx512 ? 16 : 8; }
  // The alignment of the arena, of scratch and of packed constants.
  int alignment() const { return is_hosted() ? 64 : 16; }
};

// Reads a core, chip or board, followed by features: "cortex-m33+nodsp", "nucleo_f746zg". TVM's
// target strings and board names are read too.
// `float_abi` is "hard", "softfp", "soft", or empty for the default. Throws `invalid-option`.
Target ParseTarget(std::string_view text, std::string_view float_abi = "");

// One row of `ingot targets`.
struct TargetInfo {
  std::string name;
  std::string description;
  std::string core;  // For a chip or board, the target that it stands for; else empty.
  std::vector<std::string> features;
  int64_t ram_bytes = 0;
  int64_t flash_bytes = 0;
};
std::vector<TargetInfo> ListTargets();

}  // namespace ingot
