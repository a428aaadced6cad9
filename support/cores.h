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
  int lanes = 1;  // Of 32 bits.
  int registers = 32;
  bool has_byte_dot = false;  // One instruction multiplies and adds four bytes per lane.
  // The macro of codegen/runtime/cpu.c that holds if the processor has it. Empty if all have.
  std::string_view cpu_test;
};

// What may follow a core's name after a plus. Later ones override earlier ones.
struct CoreOption {
  std::string_view name;
  bool CoreFeatures::* removes = nullptr;
  std::vector<std::string> cflags;      // If any, they replace the core's.
  const VectorUnit* vectors = nullptr;  // Likewise.
};

// How to reach a family from another machine.
struct CrossCompiler {
  std::string_view triple;    // The usual compiler is TRIPLE-gcc.
  std::string_view packages;  // Debian's.
  // What a fitting compiler's -dumpmachine may start with.
  std::vector<std::string_view> machines;
  std::vector<std::string> gcc_flags, clang_flags;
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

  // Whether this machine's own compiler and CPU family serve it.
  bool is_native() const;
};

std::span<const Core> Cores();

// The row for a core's name, with or without options ("cortex-m4+nofp"), or null.
const Core* FindCore(std::string_view target);
// The same, but "host" counts as "c", and any other name throws, a chip's or a board's included.
const Core& CoreOf(std::string_view target);

}  // namespace ingot
