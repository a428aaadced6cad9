#include "daemon/monitor/build_log.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <set>
#include <utility>

#include "support/log.h"
#include "support/text.h"

namespace ingot {
namespace {

constexpr Metric kBuildSeconds{"ingot_build_seconds",
                               "Time from a build's request to its result, by outcome."};
constexpr size_t kMostKernelMisses = 20;

std::string Clipped(std::string_view text) { return Excerpt(text, 400); }

std::map<std::string, Digest> DigestsOfFields(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  std::map<std::string, Digest> digests;
  for (const auto* field : fields) {
    std::multiset<std::string> items;  // A map's come in any order.
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      std::string item;
      google::protobuf::TextFormat::PrintFieldValueToString(message, field,
                                                            field->is_repeated() ? i : -1, &item);
      items.insert(std::move(item));
    }
    Hasher hasher;
    for (const std::string& item : items) hasher.Field(item);
    digests[field->name()] = hasher.Finish();
  }
  return digests;
}

// The last build of this name that succeeded: for the same target if there is one.
const BuildRecord* PredecessorOf(const BuildRecord& build, const BuildLog::TeamHistory& history) {
  const BuildRecord* found = nullptr;
  for (const auto& earlier : history.recent) {
    if (earlier->name != build.name || earlier->outcome == BuildRecord::kRefused) continue;
    if (earlier->target == build.target) return earlier.get();
    if (found == nullptr) found = earlier.get();
  }
  return found;
}

std::string WhyItMissed(const BuildRecord& build, const BuildRecord* earlier) {
  if (earlier == nullptr) return "no recent build has this name";
  std::set<std::string> changed;
  for (const auto& [one, other] : {std::pair(&build, earlier), std::pair(earlier, &build)}) {
    for (const auto& [field, digest] : one->options) {
      const auto found = other->options.find(field);
      if (found == other->options.end() || found->second != digest) changed.insert(field);
    }
  }
  std::vector<std::string> causes(changed.begin(), changed.end());
  if (build.model != earlier->model) causes.insert(causes.begin(), "the model");
  if (!causes.empty()) return fmt::format("{} changed", fmt::join(causes, ", "));
  if (build.result_key == earlier->result_key) return "its result had been evicted";
  return "a file that the model names, a tool or a tuning record changed";
}

std::string WhyItWasLowered(const v1::Kernel& kernel) {
  if (kernel.history() == v1::Kernel::HISTORY_SAME) return "it had been evicted";
  if (kernel.history() != v1::Kernel::HISTORY_CHANGED) return "it is new";
  std::vector<std::string> changes;
  for (const v1::KeyChange& change : kernel.changes()) {
    changes.push_back(fmt::format("{}: {} → {}", change.part(), change.before(), change.after()));
  }
  return fmt::format("{}", fmt::join(changes, "; "));
}

void Summarize(const v1::CompileResult& result, BuildRecord& record) {
  record.work = result.work();
  record.outcome = !result.ok()                    ? BuildRecord::kRefused
                   : result.work().result_cached() ? BuildRecord::kHit
                                                   : BuildRecord::kCompiled;
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) {
    if (diagnostic.severity() != v1::Diagnostic::SEVERITY_ERROR) continue;
    record.reason = Clipped(fmt::format("{}: {}", diagnostic.code(), diagnostic.message()));
    break;
  }
  for (const v1::Kernel& kernel : result.kernels()) {
    if (kernel.cached() || record.kernel_misses.size() == kMostKernelMisses) continue;
    record.kernel_misses.push_back(Clipped(kernel.label()) + ": " +
                                   Clipped(WhyItWasLowered(kernel)));
  }
}

}  // namespace

std::string_view OutcomeName(BuildRecord::Outcome outcome) {
  constexpr std::string_view kNames[] = {"hit", "compiled", "refused"};
  return kNames[outcome];
}

void BuildLog::Add(const std::string& team, BuildRecord record, const v1::CompileOptions& options,
                   const v1::CompileResult& result) {
  record.time = std::chrono::system_clock::now();
  record.name = Clipped(options.name());
  record.target = Clipped(options.target());
  record.options = DigestsOfFields(options);
  Summarize(result, record);
  Publish(team, record, result);

  const Lock lock(mutex_);
  TeamHistory& history = teams_[team];
  record.number = history.recent.empty() ? 1 : history.recent.front()->number + 1;
  ++history.builds[record.outcome];
  if (record.outcome == BuildRecord::kCompiled) {
    record.reason = WhyItMissed(record, PredecessorOf(record, history));
    history.kernels += record.work.kernels();
    history.kernels_lowered += record.work.kernels_lowered();
  }
  history.recent.push_front(std::make_shared<const BuildRecord>(std::move(record)));
  if (history.recent.size() > kBuildsPerTeam) history.recent.pop_back();
}

void BuildLog::Publish(const std::string& team, const BuildRecord& record,
                       const v1::CompileResult& result) {
  const std::string_view outcome = OutcomeName(record.outcome);
  metrics_.ObserveSeconds(kBuildSeconds, {{"outcome", std::string(outcome)}}, record.seconds);
  if (!log_each_) return;
  // A refusal's message can quote the model, which is not the log's to keep.
  LogFields fields = {{"team", team},
                      {"name", record.name},
                      {"target", record.target},
                      {"outcome", std::string(outcome)},
                      {"seconds", record.seconds}};
  if (!result.ok()) fields.emplace_back("code", record.reason.substr(0, record.reason.find(':')));
  LogLine(Severity::kNote, "build", fields);
}

BuildLog::TeamHistory BuildLog::HistoryOf(const std::string& team) const {
  const Lock lock(mutex_);
  const auto found = teams_.find(team);
  return found == teams_.end() ? TeamHistory() : found->second;
}

}  // namespace ingot
