#pragma once

#include <map>
#include <vector>

#include "codegen/package/compiled.h"
#include "codegen/package/layer_blocks.h"
#include "support/file_sink.h"

namespace ingot {

// Where a program's constant data lies in the array NAME_weights.
struct WeightLayout {
  // A state's initial value, or the byte that it repeats.
  struct State {
    int64_t offset;
    bool is_one_byte;
  };

  std::vector<std::vector<int64_t>> blocks;  // By layer.
  std::vector<int64_t> layer_bytes;          // What each layer adds; shared blocks count once.
  std::map<BufferId, int64_t> buffers;       // Those in Space::kWeights.
  std::vector<State> states;
  std::vector<int64_t> answers;  // Of the self-test.
  // If the weights are replaceable: a float scale and an int32 zero point for each input and
  // output.
  int64_t quantization = -1;
  int64_t bytes = 0;
  uint64_t id = 0;  // See LayoutId.
};

// The programs of one library, each with its place in the weights: one, or one per shape.
struct PlacedProgram {
  const CompiledProgram* compiled;
  WeightLayout weights;  // Its `bytes` and `id` are those of the whole array.
};
using PlacedPrograms = std::vector<PlacedProgram>;

// Streams a program's data one block at a time, storing equal large blocks once. A layer's large
// blocks are folded and packed only if the writer has not kept them from an earlier compile.
class WeightStream {
 public:
  explicit WeightStream(BlockWriter& writer) : writer_(writer) {}

  // May be called for several programs, which then share one array. They must outlive the stream.
  WeightLayout Add(const CompiledProgram& compiled);
  // Ends the array of `programs`, which have all been added, with its seal.
  void Seal(PlacedPrograms& programs);
  int64_t bytes() const { return bytes_; }
  uint32_t checksum() const { return checksum_; }
  // Hexadecimal digits that change with the data.
  std::string ContentName() const;

 private:
  struct Stored {
    PackedBlock block;
    std::string key;
    int64_t offset;
  };
  int64_t Store(const PackedBlock& block, int64_t overread = 0) {
    return Store(block, MadeBlock::Of(block), overread);
  }
  int64_t Store(const PackedBlock& block, const MadeBlock& made, int64_t overread);
  void PadTo(int64_t size);

  BlockWriter& writer_;
  int64_t bytes_ = 0;
  uint32_t checksum_ = 0;
  int64_t smallest_shared_ = 0;
  int64_t smallest_apart_ = 0;
  std::string contents_;  // Each block's offset and fingerprint.
  std::multimap<std::string, Stored> by_fingerprint_;
};

}  // namespace ingot
