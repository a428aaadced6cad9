#pragma once

#include "cache/store.h"

namespace ingot {

struct BackendSettings;
class BuildLog;
class Sandbox;
class Scheduler;
class Toolchains;
namespace cache {
class Executor;
}
namespace tuning {
class Coordinator;
class RecordStore;
}  // namespace tuning

// What all of a daemon's builds share. Each part is thread-safe, and outlives them.
struct BuildResources {
  cache::Store& store;
  Toolchains& toolchains;
  cache::Executor& executor;
  const BackendSettings& backends;
  Scheduler& scheduler;
  Sandbox& sandbox;
  BuildLog& builds;
  tuning::RecordStore& records;
  tuning::Coordinator& tuner;
  int64_t max_model_size = 0;  // Of all the files of one compile.
  bool share_kernels = false;

  // The team in the key of what holds nothing of a model but shapes: none, if those are shared.
  std::string_view KernelOwner(std::string_view team) const { return share_kernels ? "" : team; }
};

}  // namespace ingot
