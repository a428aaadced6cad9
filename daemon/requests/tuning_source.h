#pragma once

#include <memory>
#include <set>
#include <string>

#include "daemon/requests/resources.h"
#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot {

namespace tuning {
class ScheduleBook;
}

// What `--tuning` means for one build.
class TuningSource {
 public:
  // "latest" is settled here, so the build sees one state of the records throughout.
  TuningSource(const BuildResources& resources, const std::string& team,
               const v1::CompileOptions& options);

  // What the output depends on that the options do not say.
  std::string identity() const;

  // Takes the records from the options' log.
  void ReadLog(std::string_view text);
  // As CompilerHost::TunedSchedules.
  std::vector<TunedSchedule> Schedules(const KernelIdentity& kernel,
                                       const std::vector<Knob>& knobs);
  // Adds a note of what the records did for the compile.
  void Summarize(CompilerResult& compiled) const;

  // Keeps the compile's kernels under its id, for NoteFasterRecords.
  void Remember(const std::string& build_id) const;
  // Tells a build without tuning if the team has faster schedules for it. Never fails.
  void NoteFasterRecords(v1::CompileResult& result) const;

 private:
  cache::Key KernelsKey(const std::string& build_id) const;

  const BuildResources& resources_;
  const std::string team_;
  const v1::CompileOptions& options_;
  const std::string target_;
  std::shared_ptr<const tuning::ScheduleBook> book_;  // Null without tuning.
  std::set<Digest> tunable_;
  std::vector<Diagnostic> log_warnings_;
};

}  // namespace ingot
