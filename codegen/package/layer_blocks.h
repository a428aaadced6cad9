#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "codegen/package/compiled.h"
#include "support/file_sink.h"
#include "support/mutex.h"
#include "support/side_jobs.h"

namespace ingot {

// All that the weights need of a block beside its bytes, so that a kept one is never read.
struct BlockSummary {
  uint32_t checksum = 0;  // Its CRC-32.
  std::string fingerprint;
};

struct MadeBlock {
  static MadeBlock Of(const PackedBlock& block, std::string key = "");

  std::string key;  // For BlockWriter; may be empty.
  BlockSummary summary;
  std::optional<Bytes> data;  // Nothing if the writer has kept the block.
};

// Gives the blocks of a program's layers in order. Those that `writer` has not kept are made ahead,
// on other cores.
class LayerBlocks {
 public:
  LayerBlocks(const CompiledProgram& compiled, BlockWriter& writer);
  ~LayerBlocks();

  MadeBlock Next();
  // The size from which a block is worth keeping by itself.
  int64_t smallest_apart() const { return smallest_apart_; }

 private:
  struct Order {
    const PackedBlock* block;
    std::string key = {};
    std::string note = {};  // The writer's, if it has kept the block.
    std::packaged_task<MadeBlock()> make = {};
    std::future<MadeBlock> made = {};

    int64_t cost() const { return note.empty() ? block->bytes : 0; }
  };
  void MakeAhead();
  void RecallKept(const CompiledProgram& compiled, BlockWriter& writer);

  std::vector<Order> orders_;
  int64_t smallest_apart_ = 0;
  size_t taken_ = 0;
  absl::Mutex mutex_;
  size_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t bytes_ahead_ ABSL_GUARDED_BY(mutex_) = 0;
  SideJobs helpers_;
};

}  // namespace ingot
