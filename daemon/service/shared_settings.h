#pragma once

#include <memory>
#include <string>

#include "cache/remote/executor.h"
#include "cache/remote/remote_tier.h"
#include "daemon/access/listening.h"
#include "daemon/load/scheduler.h"
#include "support/flags/flags.h"

namespace ingot {

// The settings that matter once a daemon serves more than its owner. See docs/operating.md.
struct SharedSettings {
  AccessSettings access;
  bool share_kernels = false;
  bool separate_kernels = false;

  LoadLimits load;
  int calls = 2000;  // In progress at once. Each has a thread.
  int team_calls = 1000;
  int64_t max_model_size = int64_t{64} << 30;
  int drain_seconds = 20;

  std::string web;  // HOST:PORT, or empty for no page and no metrics.
  std::string log_format = "text";

  cache::RemoteSettings remote_cache;  // None without an address.
  cache::ExecutorSettings executor;
  wire::EndpointSettings coordinator;  // Without one, this daemon is its own.

  // Each setting as a flag, and so as a key of the config file.
  void Define(Flags& flags);
  // Null if there is no remote cache.
  std::unique_ptr<cache::RemoteTier> OpenRemoteTier() const;
};

}  // namespace ingot
