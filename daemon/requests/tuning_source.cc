#include "daemon/requests/tuning_source.h"

#include <algorithm>

#include "daemon/records/store.h"
#include "wire/convert.h"
#include "wire/tuning_log.h"

namespace ingot {
namespace {

constexpr char kTuningNote[] = "tuning";
constexpr std::string_view kLatestOfClass = "latest:";

}  // namespace

TuningSource::TuningSource(const BuildResources& resources, const std::string& team,
                           const v1::CompileOptions& options)
    : resources_(resources),
      team_(team),
      options_(options),
      target_(ParseTarget(options.target(), options.float_abi()).tuned_name()) {
  const std::string& tuning = options.tuning();
  if (tuning.empty()) return;
  const bool names_class = tuning.starts_with(kLatestOfClass) && tuning != kLatestOfClass;
  if (options.has_tuning_log() || (tuning != "latest" && !names_class)) {
    Fail(code::kInvalidOption,
         "tuning is '{}', but must be 'none', 'latest' or 'latest:CLASS', or else a log",
         Printable(tuning));
  }
  book_ =
      resources.records.Book(team, target_, names_class ? tuning.substr(kLatestOfClass.size()) : "",
                             FindBoard(options.target()));
}

std::string TuningSource::identity() const { return book_ ? book_->digest().Hex() : ""; }

void TuningSource::ReadLog(std::string_view text) {
  wire::TuningLog log = wire::ParseTuningLog(text, "the tuning log");
  book_ = std::make_shared<const tuning::ScheduleBook>(log.records, target_, "",
                                                       FindBoard(options_.target()));
  log_warnings_ = std::move(log.warnings);
}

std::vector<TunedSchedule> TuningSource::Schedules(const KernelIdentity& kernel,
                                                   const std::vector<Knob>& knobs) {
  const Digest id = wire::KernelId(tuning::DescribeKernel(kernel));
  tunable_.insert(id);
  std::vector<TunedSchedule> schedules;
  if (!book_) return schedules;
  for (const tuning::Record& record : book_->Winners(id)) {
    if (std::optional<Settings> schedule = tuning::ScheduleUnder(knobs, record))
      schedules.push_back({std::move(*schedule), tuning::CostRatio(record)});
  }
  return schedules;
}

void TuningSource::Summarize(CompilerResult& compiled) const {
  if (!book_) return;
  const auto count = [&](KernelUse::Tuning tuning) {
    return std::ranges::count(compiled.kernels, tuning, &KernelUse::tuning);
  };
  Diagnostic summary{.severity = Severity::kNote, .code = kTuningNote};
  const auto is_known = [&](const Digest& id) { return book_->HasTuned(id); };
  if (std::none_of(tunable_.begin(), tunable_.end(), is_known)) {
    summary.severity = Severity::kWarning;
    summary.message = fmt::format("no finished tuning covers this model's kernels on {}", target_);
    summary.hint = "run `ingot tune` with the same options";
  } else {
    summary.message = fmt::format(
        "{} of {} tunable kernels use a schedule that was faster on '{}'", count(KernelUse::kTuned),
        std::ssize(compiled.kernels) - count(KernelUse::kNoKnobs), book_->device_class());
  }
  if (count(KernelUse::kTunedTooBig) > 0) {
    summary.notes.emplace_back("others would exceed the limit on RAM or flash");
  }
  for (const std::string& other : book_->all_classes()) {
    if (other == book_->device_class()) continue;
    summary.notes.push_back(fmt::format("there are also records of the device class '{}'", other));
  }
  compiled.diagnostics.insert(compiled.diagnostics.end(), log_warnings_.begin(),
                              log_warnings_.end());
  compiled.diagnostics.push_back(std::move(summary));
}

cache::Key TuningSource::KernelsKey(const std::string& build_id) const {
  return cache::Key::Of("tunable", {team_, build_id}).ChargedTo(team_);
}

void TuningSource::Remember(const std::string& build_id) const {
  if (book_ || tunable_.empty()) return;
  std::string ids;
  for (const Digest& id : tunable_) ids += id.raw();
  resources_.store.Put(KernelsKey(build_id), ids);
}

void TuningSource::NoteFasterRecords(v1::CompileResult& result) const {
  if (!options_.tuning().empty() || options_.has_tuning_log()) return;
  std::shared_ptr<const tuning::ScheduleBook> book;
  try {
    book = resources_.records.Book(team_, target_, "", FindBoard(options_.target()));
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
