#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/core_features.h"

// The one table of cores: what each can do, and how its code is built and emulated. The compiler
// and the client both read it.
namespace ingot {

// An instruction set of codegen/kernels/vector.
struct VectorUnit {
  // How a tile's products get one word of a row.
  enum Operand : uint8_t { kBroadcast, kByLane, kScalar };
  // The best product of bytes. Pairs are summed in int16, so the weights must rule out overflow.
  // A dot product sums four per lane, and a matrix product eight for two rows at once.
  enum ByteProduct : uint8_t { kWidened, kPairs, kDot, kMatrices };

  std::vector<std::string_view> files;  // In codegen/runtime/isa. The first with a section wins.
  std::string_view built_if;            // What the preprocessor sees if they can be compiled.
  int lanes = 4;                        // Of 32 bits.
  int registers = 32;
  Operand operand = kBroadcast;
  ByteProduct bytes = kWidened;
  bool unsigned_bytes = false;  // Those of the input.
  // Whether widening products want the first halves of all words of weights before the second.
  bool splits_words = false;
  int instructions_per_halves = 2;  // To add the two products of each lane's int16.
};

// What may follow a core's name after a plus. Later ones override earlier ones.
struct CoreOption {
  std::string_view name;
  bool CoreFeatures::* removes = nullptr;
  bool CoreFeatures::* adds = nullptr;
  std::vector<std::string> cflags;      // If any, they replace the core's.
  const VectorUnit* vectors = nullptr;  // Likewise.
};

// How to reach a family from another machine.
struct CrossCompiler {
  std::vector<std::string_view> programs;  // The usual compilers, best first.
  std::string_view packages;               // Debian's.
  // What a fitting compiler's -dumpmachine may start with.
  std::vector<std::string_view> machines;
  std::vector<std::string> gcc_flags, clang_flags;
  std::vector<std::string> link_flags;  // For a program that the emulator runs.
};

struct Emulator {
  std::vector<std::string> command;  // The program and the options that choose the core.
  std::string_view package;

  // The rest is for a core without an operating system, on one of QEMU's boards.
  std::string_view machine;
  uint32_t boot = 0;  // Where the core starts, or finds its vector table.
  uint32_t memory = 0;
  int memory_mebibytes = 0;
  uint32_t counter = 0;  // The MPS boards' FPGA I/O block, and its frequency.
  int counter_megahertz = 0;
};

struct CoreTiming;

struct Core {
  std::string_view name;
  std::string_view description;
  Isa isa = Isa::kPortable;
  System system = System::kUnknown;
  CoreFeatures features;
  const VectorUnit* vectors = nullptr;
  std::vector<CoreOption> options;
  std::vector<std::string> cflags;  // A Cortex-M's come after its -mcpu, if it keeps its FPU.
  const CrossCompiler* compiler = nullptr;
  Emulator emulator;
  const CoreTiming* timing = nullptr;
  std::string_view mcpu;  // If its C is built for another Cortex-M of the same instructions.

  // Whether this machine's own compiler and CPU family serve it.
  bool is_native() const;
};

std::span<const Core> Cores();

// The row for a core's name, with or without options ("cortex-m4+nofp"), or null.
const Core* FindCore(std::string_view target);
// The same, but "host" counts as "c", and any other name throws, a chip's or a board's included.
const Core& CoreOf(std::string_view target);

}  // namespace ingot
