#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <limits>

#include "daemon/service/daemon.h"
#include "driver/compiler.h"
#include "ingot/v1/admin.grpc.pb.h"
#include "wire/convert.h"

namespace ingot {
namespace {

void FillSweep(const cache::Sweep& sweep, v1::CacheSweep& message) {
  message.set_kept_entries(sweep.kept_entries);
  message.set_kept_bytes(sweep.kept_bytes);
  message.set_removed_entries(sweep.removed_entries);
  message.set_removed_bytes(sweep.removed_bytes);
}

void FillStats(const cache::Stats& stats, v1::CacheStats& message) {
  message.set_limit_bytes(stats.limit_bytes);
  message.set_evicted_entries(stats.evicted);
  message.set_damaged_entries(stats.damaged);
  message.set_failed_writes(stats.failed_writes);
  for (const auto& [name, counts] : stats.kinds) {
    v1::CacheStats::Kind& kind = *message.add_kinds();
    kind.set_name(name);
    kind.set_entries(counts.entries);
    kind.set_bytes(counts.bytes);
    kind.set_hits(counts.hits);
    kind.set_misses(counts.misses);
    message.set_entries(message.entries() + counts.entries);
    message.set_bytes(message.bytes() + counts.bytes);
  }
}

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest*,
                         v1::DaemonStatus* status) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      const auto uptime = std::chrono::steady_clock::now() - daemon_.start_time;
      status->set_version(INGOT_VERSION);
      status->set_compiler_id(std::string(CompilerId()));
      status->set_pid(getpid());
      status->set_uptime_seconds(std::chrono::duration_cast<std::chrono::seconds>(uptime).count());
      status->set_active_calls(daemon_.gate.active_calls() - 1);
      for (const std::string& address : daemon_.addresses())
        status->add_addresses(Printable(address));
      status->set_cache_dir(Printable(daemon_.config.cache_dir.string()));
      status->set_data_dir(Printable(daemon_.records.data_dir().string()));
    });
  }

  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* request,
                    v1::StopResponse*) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      if (!daemon_.gate.Close(request->only_if_idle() ? 1 : std::numeric_limits<int>::max())) {
        Fail(wire::kBusy, "the daemon is busy");
      }
      kill(getpid(), SIGTERM);
    });
  }

  grpc::Status GetCacheStats(grpc::ServerContext* context, const v1::GetCacheStatsRequest*,
                             v1::CacheStats* stats) override {
    return daemon_.gate.Serve(*context,
                              [&](const Caller&) { FillStats(daemon_.store.stats(), *stats); });
  }

  grpc::Status VerifyCache(grpc::ServerContext* context, const v1::VerifyCacheRequest*,
                           v1::CacheSweep* sweep) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      const auto checkpoint = [&] {
        if (context->IsCancelled()) Fail(code::kCancelled, "the call was cancelled");
      };
      FillSweep(daemon_.store.Verify(checkpoint), *sweep);
    });
  }

  grpc::Status CollectGarbage(grpc::ServerContext* context,
                              const v1::CollectGarbageRequest* request,
                              v1::CacheSweep* sweep) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      if (request->keep_bytes() < 0) Fail(code::kInvalidOption, "keep_bytes is negative");
      const int64_t limit = daemon_.store.limit_bytes();
      const int64_t keep =
          request->has_keep_bytes() ? std::min(request->keep_bytes(), limit) : limit;
      FillSweep(daemon_.store.Collect(keep), *sweep);
    });
  }

 private:
  Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Daemon& daemon) {
  return std::make_unique<AdminService>(daemon);
}

}  // namespace ingot
