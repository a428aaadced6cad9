#include "daemon/requests/tuned_schedules.h"

#include <algorithm>

#include "daemon/tuning/records/store.h"
#include "wire/convert.h"
#include "wire/tuning_log.h"

namespace ingot {
namespace {

constexpr char kTuningNote[] = "tuning";
constexpr std::string_view kLatestOfClass = "latest:";

}  // namespace

TunedSchedules::TunedSchedules(const BuildResources& resources, const std::string& team,
                               const v1::CompileOptions& options)
    : resources_(resources),
      team_(team),
      options_(options),
      target_(ParseTarget(options.target(), options.float_abi()).name) {
  const std::string& tuning = options.tuning();
  if (tuning.empty()) return;
  const bool names_class = tuning.starts_with(kLatestOfClass) && tuning != kLatestOfClass;
  if (options.has_tuning_log() || (tuning != "latest" && !names_class)) {
    Fail(code::kInvalidOption,
         "tuning is '{}', but must be 'none', 'latest' or 'latest:CLASS', or else a log",
         Printable(tuning));
  }
  book_ = resources.records.Book(team, target_,
                                 names_class ? tuning.substr(kLatestOfClass.size()) : "");
}

std::string TunedSchedules::identity() const { return book_ ? book_->digest().Hex() : ""; }

CompilerResult TunedSchedules::CompileWith(Allowed allowed, CachingHost& host,
                                           const std::function<CompilerResult()>& compile) {
  tunable_.clear();
  tuned_.clear();
  host.StartRun([this, allowed](const Emitter& emitter, const KernelSpec& spec,
                                const std::vector<Knob>& knobs, Settings& schedule) {
    if (knobs.empty()) return;
    const Digest id =
        wire::KernelId(tuning::DescribeKernel(emitter.name(), spec, options_.threads()));
    tunable_.insert(id);
    if (allowed == Allowed::kNone) return;
    if (auto choice = book_->Choose(id, emitter, spec, allowed == Allowed::kFrugal)) {
      schedule = std::move(choice->schedule);
      tuned_.insert(id);
    }
  });
  return compile();
}

CompilerResult TunedSchedules::Compile(CachingHost& host,
                                       const std::function<CompilerResult()>& compile) {
  wire::TuningLog log;
  if (options_.has_tuning_log()) {
    log = wire::ParseTuningLog(host.Load(options_.tuning_log()).view(), "the tuning log");
    book_ = std::make_shared<const tuning::ScheduleBook>(log.records, target_, "");
  }
  if (!book_) return CompileWith(Allowed::kNone, host, compile);
  for (Allowed allowed = Allowed::kAll;;) {
    try {
      CompilerResult result = CompileWith(allowed, host, compile);
      result.diagnostics.insert(result.diagnostics.end(), log.warnings.begin(), log.warnings.end());
      result.diagnostics.push_back(Summary(allowed));
      return result;
    } catch (const Error& error) {
      if (error.diagnostic().code != code::kDoesNotFit || tuned_.empty()) throw;
      allowed = allowed == Allowed::kAll ? Allowed::kFrugal : Allowed::kNone;
    }
  }
}

Diagnostic TunedSchedules::Summary(Allowed allowed) const {
  Diagnostic summary{.severity = Severity::kNote, .code = kTuningNote};
  const auto is_known = [&](const Digest& id) { return book_->HasTuned(id); };
  if (std::none_of(tunable_.begin(), tunable_.end(), is_known)) {
    summary.severity = Severity::kWarning;
    summary.message = fmt::format("no finished tuning covers this model's kernels on {}", target_);
    summary.hint = "run `ingot tune` with the same options";
  } else {
    summary.message = fmt::format("{} of {} tunable kernels use a schedule that was faster on '{}'",
                                  tuned_.size(), tunable_.size(), book_->device_class());
  }
  if (allowed != Allowed::kAll) {
    summary.notes.emplace_back("others would exceed the limit on RAM or flash");
  }
  for (const std::string& other : book_->all_classes()) {
    if (other == book_->device_class()) continue;
    summary.notes.push_back(fmt::format("there are also records of the device class '{}'", other));
  }
  return summary;
}

cache::Key TunedSchedules::KernelsKey(const std::string& build_id) const {
  return cache::Key::Of("tunable", {team_, build_id});
}

void TunedSchedules::Remember(const std::string& build_id) const {
  if (book_ || tunable_.empty()) return;
  std::string ids;
  for (const Digest& id : tunable_) ids += id.raw();
  resources_.store.Put(KernelsKey(build_id), ids);
}

void TunedSchedules::NoteFasterRecords(v1::CompileResult& result) const {
  if (!options_.tuning().empty() || options_.has_tuning_log()) return;
  std::shared_ptr<const tuning::ScheduleBook> book;
  try {
    book = resources_.records.Book(team_, target_, "");
  } catch (const Error&) {
    return;  // Compiles work without the records.
  }
  if (book->device_class().empty()) return;
  const Bytes ids = resources_.store.Get(KernelsKey(result.build_id())).value_or(Bytes());
  int faster = 0;
  for (size_t at = 0; at + sizeof(Digest) <= ids.size(); at += sizeof(Digest)) {
    if (!book->Winners(*Digest::FromRaw(ids.view().substr(at, sizeof(Digest)))).empty()) ++faster;
  }
  if (faster == 0) return;
  wire::AddDiagnostics(
      {{.severity = Severity::kNote,
        .code = "faster-records",
        .message = fmt::format("tuning on '{}' has found faster schedules for {} of its kernels",
                               book->device_class(), faster),
        .hint = "add --tuning latest, or pin them: `ingot tune export --final -o FILE`, and then "
                "--tuning FILE"}},
      *result.mutable_diagnostics());
}

}  // namespace ingot
