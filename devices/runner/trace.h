#pragma once

#include <map>
#include <string>
#include <vector>

#include "devices/runner/harness_build.h"
#include "support/boards.h"
#include "support/cores.h"
#include "support/timing.h"

namespace ingot {

// Estimates a run's cycles from what QEMU executes: each block of the trace goes through the core's
// pipeline, and each fetch from flash through the board's caches. harness/trace_plugin.c records.
class CycleTrace {
 public:
  // Whether the core has a model, and this machine can build a plugin that its QEMU loads.
  static bool IsAvailable(const Core& core);

  // `program` was built with HARNESS_TRACE. `board` may be null.
  CycleTrace(const HarnessProgram& program, const Core& core, const Board* board);

  // For a QEMU that starts in the program's folder.
  std::vector<std::string> EmulatorArguments() const;
  // Before a run, and after it. `cost` has its layers if they are wanted.
  void Clear() const;
  void Read(RunCost& cost) const;

 private:
  void ReadListing(const std::string& listing);
  int64_t BlockCycles(uint64_t address, int64_t instructions, int64_t runs, int64_t to_2,
                      int64_t to_4) const;

  struct Listed {
    std::string mnemonic, operands;
    int bytes = 0;
  };

  Path file_;
  const CoreTiming& core_;
  FlashTiming flash_;
  std::map<uint64_t, Listed> code_;
  uint64_t marks_ = 0, flash_end_ = 0;
};

}  // namespace ingot
