#include "daemon/web/scrape.h"

#include "daemon/service/daemon.h"
#include "driver/compiler.h"

namespace ingot {
namespace {

void ScrapeStore(const cache::Stats& stats, Metrics& now) {
  constexpr Metric kLookups{"ingot_cache_lookups_total", "Lookups in either tier of the cache."};
  for (const auto& [kind, counts] : stats.kinds) {
    now.SetGauge({"ingot_cache_entries", "Entries in the local cache."}, {{"kind", kind}},
                 counts.entries);
    now.SetGauge({"ingot_cache_bytes", "The size of the local cache."}, {{"kind", kind}},
                 counts.bytes);
    now.AddToCounter(kLookups, {{"kind", kind}, {"outcome", "hit"}}, counts.hits);
    now.AddToCounter(kLookups, {{"kind", kind}, {"outcome", "miss"}}, counts.misses);
  }
  now.SetGauge({"ingot_cache_limit_bytes", "The local cache's limit."}, {}, stats.limit_bytes);
  now.AddToCounter({"ingot_cache_evictions_total", "Entries evicted."}, {}, stats.evicted);
  now.AddToCounter({"ingot_cache_damaged_total", "Entries found damaged."}, {}, stats.damaged);
  now.AddToCounter({"ingot_cache_failed_writes_total", "Entries that could not be stored."}, {},
                   stats.failed_writes);
}

void ScrapeRemoteTier(const cache::RemoteTier::Counts& counts, Metrics& now) {
  for (const auto& [outcome, count] : counts.reads) {
    now.AddToCounter({"ingot_remote_cache_reads_total", "Reads of the shared tier."},
                     {{"outcome", outcome}}, count);
  }
  for (const auto& [outcome, count] : counts.writes) {
    now.AddToCounter({"ingot_remote_cache_writes_total", "Writes to the shared tier."},
                     {{"outcome", outcome}}, count);
  }
  now.SetGauge({"ingot_remote_cache_queued_writes", "Writes that wait."}, {}, counts.queued);
  now.SetGauge({"ingot_remote_cache_up", "Whether the last call to it succeeded."}, {},
               counts.up ? 1 : 0);
}

void ScrapeLoad(const Daemon& daemon, Metrics& now) {
  const Scheduler::State load = daemon.scheduler.state();
  now.SetGauge({"ingot_active_calls", "Calls in progress."}, {}, daemon.gate.active_calls());
  now.SetGauge({"ingot_running_compiles", "Compiles at work."}, {}, load.running);
  now.SetGauge({"ingot_waiting_compiles", "Compiles in the queue."}, {}, load.waiting);
  now.SetGauge({"ingot_memory_used_bytes", "Of the daemon and its compiles, without mapped files."},
               {}, load.used_bytes);
  now.SetGauge({"ingot_memory_reserved_bytes", "What the running compiles were estimated at."}, {},
               load.reserved_bytes);
  now.SetGauge({"ingot_memory_budget_bytes", "The limit of both."}, {},
               daemon.scheduler.limits().memory_budget);
}

void ScrapeRecords(tuning::RecordStore& records, Metrics& now) {
  constexpr Metric kRecords{"ingot_tuning_records",
                            "Tuning records stored here; -1 if they cannot be read."};
  try {
    now.SetGauge(kRecords, {}, static_cast<double>(records.last_sequence()));
  } catch (const Error&) {
    now.SetGauge(kRecords, {}, -1);
  }
}

}  // namespace

std::string ScrapeMetrics(Daemon& daemon) {
  Metrics now;
  now.SetGauge({"ingot_compiler_info", "Daemons share cache entries only if their ids are equal."},
               {{"id", std::string(CompilerId())}}, 1);
  ScrapeStore(daemon.store.stats(), now);
  if (daemon.remote_tier) ScrapeRemoteTier(daemon.remote_tier->counts(), now);
  for (const auto& [labels, count] : daemon.executor.counts()) {
    now.AddToCounter({"ingot_executor_actions_total", "Actions sent to the executor."},
                     {{"kind", labels.first}, {"outcome", labels.second}}, count);
  }
  if (daemon.follower) {
    now.SetGauge({"ingot_coordinator_up", "Whether the last reading of its log succeeded."}, {},
                 daemon.follower->is_current() ? 1 : 0);
  }
  ScrapeRecords(daemon.records, now);
  ScrapeLoad(daemon, now);
  return daemon.metrics.Text() + now.Text();
}

}  // namespace ingot
