#include <nlohmann/json.hpp>

#include "client/cli/subcommand.h"
#include "ingot/v1/admin.grpc.pb.h"
#include "support/units.h"

namespace ingot::cli {
namespace {

class CacheStatsCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    const v1::CacheStats stats = context.connection().Call(&v1::Admin::Stub::GetCacheStats, {});
    context.result() = JsonOf(stats);
    std::vector<std::vector<std::string>> rows = {{"kind", "entries", "size", "hits", "misses"}};
    for (const v1::CacheStats::Kind& kind : stats.kinds()) {
      rows.push_back({kind.name(), std::to_string(kind.entries()), FormatByteSize(kind.bytes()),
                      std::to_string(kind.hits()), std::to_string(kind.misses())});
    }
    context.Print(FormatTable("lrrrr", rows));
    context.Print(fmt::format(
        "{} entries, {} of {}. Since the daemon started: {} evicted, {} damaged, {} not stored.\n",
        stats.entries(), FormatByteSize(stats.bytes()), FormatByteSize(stats.limit_bytes()),
        stats.evicted_entries(), stats.damaged_entries(), stats.failed_writes()));
    return kDone;
  }
};

ExitStatus PresentSweep(Context& context, const v1::CacheSweep& sweep, std::string_view removed) {
  context.result() = JsonOf(sweep);
  context.Print(fmt::format("Kept {} entries ({}). Removed {} {} ({}).\n", sweep.kept_entries(),
                            FormatByteSize(sweep.kept_bytes()), sweep.removed_entries(), removed,
                            FormatByteSize(sweep.removed_bytes())));
  return kDone;
}

class CacheVerifyCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    return PresentSweep(context, context.connection().Call(&v1::Admin::Stub::VerifyCache, {}),
                        "that were damaged");
  }
};

class CacheGcCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("--keep", "SIZE", "How much may remain; 0 empties the cache (default: its limit)",
              [this](const std::string& text) { request_.set_keep_bytes(ByteSizeFlag(text)); });
  }

  ExitStatus Run(Context& context) override {
    return PresentSweep(context,
                        context.connection().Call(&v1::Admin::Stub::CollectGarbage, request_),
                        "unused for longest");
  }

 private:
  v1::CollectGarbageRequest request_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeCacheStats() { return std::make_unique<CacheStatsCommand>(); }
std::unique_ptr<Subcommand> MakeCacheVerify() { return std::make_unique<CacheVerifyCommand>(); }
std::unique_ptr<Subcommand> MakeCacheGc() { return std::make_unique<CacheGcCommand>(); }

}  // namespace ingot::cli
