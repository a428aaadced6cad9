#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cache/store.h"
#include "daemon/build/resources.h"
#include "daemon/farm/worker_pool.h"
#include "daemon/service/config.h"
#include "daemon/service/gate.h"

namespace grpc {
class Service;
}

namespace ingot {

// What the daemon's services share.
struct Daemon {
  explicit Daemon(DaemonConfig settings)
      : config(std::move(settings)), store(config.cache_dir / "store", config.cache_size) {}

  const DaemonConfig config;
  cache::Store store;
  Toolchains toolchains{config.toolchains};
  const BuildResources resources{store, toolchains};
  WorkerPool workers;
  Gate gate;

  const std::chrono::steady_clock::time_point start_time = std::chrono::steady_clock::now();
  std::function<std::vector<std::string>()> addresses;  // Where it listens.
};

// The services. A new one is a function like these and a row in server.cc.
std::unique_ptr<grpc::Service> MakeCompilerService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeAdminService(Daemon& daemon);
std::unique_ptr<grpc::Service> MakeFarmService(Daemon& daemon);

}  // namespace ingot
