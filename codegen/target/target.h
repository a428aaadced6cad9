#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/core_features.h"

namespace ingot {

struct Board;

// What generated code may use, and how it is built: a row of support/cores.h with its options.
struct Target : CoreFeatures {
  std::string name;  // The core with its features, such as "cortex-m4+nofp".
  std::string core;  // Such as "cortex-m4".
  const Core* row = nullptr;
  Isa isa = Isa::kPortable;
  System system = System::kUnknown;
  const VectorUnit* vectors = nullptr;  // What codegen/kernels/vector may use.
  std::vector<std::string> cflags;
  const Board* board = nullptr;  // If it was named as a chip or board. No kernel depends on it.
  // What a model may take of that one's memories, in bytes. Zero if unknown.
  int64_t ram_bytes = 0;
  int64_t flash_bytes = 0;
  std::string npu;  // An Ethos-U beside the core, as Vela names it: "ethos-u55-128".

  // Portable C is neither of these two.
  bool is_microcontroller() const { return system == System::kBareMetal; }
  bool has_ample_memory() const {
    return system == System::kLinux || system == System::kWebAssembly;
  }
  // Whether it may have pthreads and shared libraries.
  bool may_be_posix() const { return system == System::kLinux || system == System::kUnknown; }
  // How many floats a vector of its float kernels holds.
  int lanes() const;
  // The alignment of the arena, of scratch and of packed constants. What an NPU shares with the
  // core must start a cache line.
  int alignment() const { return has_ample_memory() ? 64 : npu.empty() ? 16 : 32; }
  // Its name in tuning records. Spare adders bring kernels of their own, and change no other.
  std::string tuned_name() const;
  // Whether a device that is this target can run `code`.
  bool Runs(const Target& code) const;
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
