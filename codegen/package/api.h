#pragma once

#include <cstdint>

namespace ingot {

enum class IoPlace : uint8_t { kArena, kExternal };

enum class WeightsForm : uint8_t {
  kTargetDefault,
  kC,
  kIncbin,
  kBlob,      // Behind a pointer that init is given.
  kCallback,  // The same bytes, read into the arena as each layer needs them.
};

// What the generated C looks like to its caller.
struct ApiOptions {
  IoPlace io = IoPlace::kArena;
  WeightsForm weights = WeightsForm::kTargetDefault;
  int threads = 1;
  int64_t fast_arena = 0;  // Bytes of quicker memory that the caller can give.
  bool self_test = false;
  bool shared_scratch = false;  // What does not last between runs may lie apart from the arena.
  int steps = 0;                // If set, NAME_step does at most about this fraction of a run.
  bool layer_digests = false;   // Adds an output with a digest of each layer's result.

  // Whether the code must serve the weights of a later training too.
  bool has_replaceable_weights() const {
    return weights == WeightsForm::kBlob || weights == WeightsForm::kCallback;
  }
};

}  // namespace ingot
