#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "daemon/requests/caching_host.h"
#include "daemon/requests/resources.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

namespace tuning {
class ScheduleBook;
}

// What `--tuning` means for one build.
class TunedSchedules {
 public:
  // "latest" is settled here, so the build sees one state of the records throughout.
  TunedSchedules(const BuildResources& resources, const std::string& team,
                 const v1::CompileOptions& options);

  // What the output depends on that the options do not say.
  std::string identity() const;

  // Runs `compile` with `host` choosing by the records. If the model then exceeds a limit, it tries
  // again without the schedules that need more memory.
  CompilerResult Compile(CachingHost& host, const std::function<CompilerResult()>& compile);

  // Keeps the compile's kernels under its id, for NoteFasterRecords.
  void Remember(const std::string& build_id) const;
  // Tells a build without tuning if the team has faster schedules for it. Never fails.
  void NoteFasterRecords(v1::CompileResult& result) const;

 private:
  enum class Allowed : uint8_t { kAll, kFrugal, kNone };
  CompilerResult CompileWith(Allowed allowed, CachingHost& host,
                             const std::function<CompilerResult()>& compile);
  Diagnostic Summary(Allowed allowed) const;
  cache::Key KernelsKey(const std::string& build_id) const;

  const BuildResources& resources_;
  const std::string team_;
  const v1::CompileOptions& options_;
  const std::string target_;
  std::shared_ptr<const tuning::ScheduleBook> book_;  // Null without tuning.
  std::set<Digest> tunable_;
  std::set<Digest> tuned_;
};

}  // namespace ingot
