#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// How many cycles a microcontroller's pipeline takes for a run of instructions, from memory without
// wait states. The compiler gives it the assembly that it writes, and the runner a disassembled
// trace. docs/timing.md has the sources of the numbers.
namespace ingot {

enum class InstructionKind : uint8_t {
  kAlu,
  kPacked,  // On the halves or bytes of a word.
  kMultiply,
  kMultiplyAdd,
  kLongMultiply,
  kDivide,
  kLoad,
  kStore,
  kTransferMany,  // Of several words.
  kBranch,
  kIfThen,
  kFloat,
  kFloatMultiplyAdd,
  kFloatDivide,
  kVectorTransfer,
  kVectorAlu,
  kVectorMultiply,  // And all of floating point.
};
constexpr int kInstructionKinds = static_cast<int>(InstructionKind::kVectorMultiply) + 1;

struct Instruction {
  InstructionKind kind = InstructionKind::kAlu;
  int bytes = 4;
  int words = 1;  // That it moves.
  // Sets of registers: r0 to r15, then s0 to s31. An accumulator is forwarded, so it is not read.
  uint64_t reads = 0, writes = 0;
  // Those that form its address, if it may follow a load without waiting for the bus.
  uint64_t address = 0;
  bool is_slow_store = false;  // It does not go through the write buffer at once.
  bool is_loop_end = false;    // A branch that Armv8.1-M takes for free.

  // Reads a Thumb instruction in unified syntax. `bytes` of zero is guessed.
  static Instruction Parse(std::string_view mnemonic, std::string_view operands, int bytes = 0);
};

struct CoreTiming {
  struct Cost {
    int8_t cycles = 1;   // For which it holds its unit.
    int8_t latency = 0;  // From its start to its result, if that is longer.
  };
  std::array<Cost, kInstructionKinds> costs;
  int refill = 2;               // What a taken branch adds.
  bool overlaps_loads = false;  // A load or store hides a cycle of the load before it.
  bool dual_issue = false;
  bool wide_bus = false;     // It moves two words a cycle.
  int unaligned_cycles = 0;  // For each further transfer of an unaligned access.

  const Cost& operator[](InstructionKind kind) const { return costs[static_cast<int>(kind)]; }
};

extern const CoreTiming kCortexM0Timing, kCortexM3Timing, kCortexM4Timing, kCortexM7Timing,
    kCortexM55Timing, kCortexM85Timing, kSmallRiscvTiming, kXtensaTiming;

// "812,400 cycles", or "6.77 ms (812,400 cycles)" if the clock is known.
std::string FormatCycles(int64_t cycles, int megahertz);

// An in-order pipeline that starts empty.
class Pipeline {
 public:
  explicit Pipeline(const CoreTiming& core) : core_(core) {}

  // The cycles that the instruction adds, without the refill of a taken branch.
  int Issue(const Instruction& instruction);

 private:
  int IssueOnBus(const Instruction& instruction) const;
  int IssueToUnits(const Instruction& instruction);

  const CoreTiming& core_;
  Instruction previous_;
  int64_t now_ = -1;    // When the last instruction started.
  int64_t next_ = 0;    // When the next may start, unless it pairs with the last.
  bool pairs_ = false;  // Whether the last left a slot free.
  std::array<int64_t, 48> ready_ = {};
  std::array<int64_t, kInstructionKinds> unit_free_ = {};
};

}  // namespace ingot
