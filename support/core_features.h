#pragma once

#include <cstdint>

// The part of the table of cores (support/cores.h) that every emitter sees.
namespace ingot {

// The families of core. Each needs a C compiler of its own.
enum class Isa : uint8_t {
  kPortable,
  kArmM,
  kRiscv,
  kX86,
  kAarch64,
  kArmv7,
  kRiscv64,
  kWasm,
  kXtensa
};

// What lies beneath the generated code.
enum class System : uint8_t { kUnknown, kBareMetal, kLinux, kWebAssembly };

struct CoreFeatures {
  bool thumb2 = false;   // Armv7-M or later: 32-bit instructions, long multiplies, unaligned loads.
  bool dsp = false;      // Arm's DSP extension.
  bool mve = false;      // Helium.
  bool fpu = false;      // Single-precision floating point in hardware.
  bool float16 = false;  // Products may be computed in it, as the user asked.
  bool spare_adders = false;  // Floats are added by other units than those that multiply them.
};

struct Core;
struct VectorUnit;

}  // namespace ingot
