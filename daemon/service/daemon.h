#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/remote/remote_tier.h"
#include "cache/store.h"
#include "daemon/farm/worker_pool.h"
#include "daemon/monitor/build_log.h"
#include "daemon/records/store.h"
#include "daemon/requests/resources.h"
#include "daemon/requests/sandbox/sandbox.h"
#include "daemon/service/config.h"
#include "daemon/service/data_folder.h"
#include "daemon/service/gate.h"
#include "daemon/service/record_log.h"
#include "daemon/tuning/jobs/coordinator.h"

namespace grpc {
class Service;
}

namespace ingot {

// What the daemon's services share.
struct Daemon {
  explicit Daemon(DaemonConfig settings) : config(std::move(settings)) {
    if (config.shared.coordinator.address.empty()) return;
    follower.emplace(coordinator.emplace(config.shared.coordinator), records);
  }

  const DaemonConfig config;
  Tokens tokens{config.shared.access.tokens};
  Metrics metrics;
  BuildLog builds{metrics, /*log_each=*/!config.is_private};
  Scheduler scheduler{config.shared.load};
  Sandbox sandbox{scheduler.limits().memory_budget,
                  /*must_filter=*/!config.shared.access.is_owners_only() &&
                      !config.shared.access.allow_insecure};
  const std::unique_ptr<cache::RemoteTier> remote_tier = config.shared.OpenRemoteTier();
  cache::Store store{cache::Store::FolderIn(config.cache_dir), config.cache_size,
                     remote_tier.get()};
  cache::Executor executor{config.shared.executor};
  Toolchains toolchains{config.toolchains};
  const BackendSettings backends = [this] {
    BackendSettings settings = config.backends;
    settings.executor = &executor;
    return settings;
  }();
  WorkerPool workers;
  // A temporary daemon may run beside the one that owns the records.
  tuning::RecordStore records{SettleDataFolder(config), /*read_only=*/config.once};
  const BuildResources resources{
      .store = store,
      .toolchains = toolchains,
      .executor = executor,
      .backends = backends,
      .scheduler = scheduler,
      .sandbox = sandbox,
      .builds = builds,
      .records = records,
      .tuner = tuner,
      .max_model_size = config.shared.max_model_size,
      .share_kernels = config.shared.share_kernels && !config.shared.separate_kernels};
  tuning::Coordinator tuner{resources, workers,
                            /*resumes=*/!config.once && config.shared.coordinator.address.empty()};
  std::function<std::vector<std::string>()> addresses;  // Where it listens.
  Gate gate{{config.shared.calls, config.shared.team_calls, /*log_failures=*/!config.is_private,
             config.shared.access.is_owners_only() ? std::function([this] { return addresses(); })
                                                   : nullptr},
            tokens,
            metrics};
  // Both are set if another daemon runs the farm.
  std::optional<CoordinatorLink> coordinator;
  std::optional<RecordFollower> follower;

  const std::chrono::steady_clock::time_point start_time = std::chrono::steady_clock::now();
};

// The services. A new one is a function like these and a row in server.cc, and each of its
// methods is a row in daemon/access/roles.cc.
std::unique_ptr<grpc::Service> MakeCompilerService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeAdminService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeCommandLineService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeFarmService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeTuningService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeRecordLogService(Daemon& daemon);

}  // namespace ingot
