#include "client/cli/compile_report.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "client/cli/depfile.h"
#include "client/cli/quantize_flags.h"
#include "support/locations.h"
#include "support/units.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

std::string_view ReasonFor(const v1::Kernel& kernel) {
  switch (kernel.history()) {
    case v1::Kernel::HISTORY_FIRST_COMPILE:
      return kernel.cached() ? "" : "first compile of this name";
    case v1::Kernel::HISTORY_SAME:
      return kernel.cached() ? "" : "unchanged, but evicted";
    case v1::Kernel::HISTORY_ADDED:
      return "new since the last compile";
    default:
      return "changed since the last compile";
  }
}

std::string Explanation(const v1::CompileResult& result) {
  std::string text;
  for (const v1::Kernel& kernel : result.kernels()) {
    const std::string_view reason = ReasonFor(kernel);
    text += fmt::format("  {:<4}  {}{}{}\n", kernel.cached() ? "hit" : "miss",
                        Printable(kernel.label()), reason.empty() ? "" : ": ", reason);
    for (const v1::KeyChange& change : kernel.changes()) {
      text += fmt::format("          {} was: {}\n          {:{}} now: {}\n",
                          Printable(change.part()), Printable(change.before()), "",
                          change.part().size(), Printable(change.after()));
    }
  }
  return text;
}

}  // namespace

void AddOutcomeToResult(Context& context, const CompileOutcome& outcome) {
  const v1::CompileResult& result = outcome.result;
  const v1::Work& work = result.work();
  Json& json = context.result();
  if (result.ok() && context.wants_json()) json.update(Json::parse(result.report()));
  json["ok"] = result.ok();
  json["kernels"] = {{"total", work.kernels()},
                     {"lowered", work.kernels_lowered()},
                     {"cached", work.kernels() - work.kernels_lowered()}};
  if (work.objects() > 0) {
    json["objects"] = {{"total", work.objects()},
                       {"compiled", work.objects_compiled()},
                       {"cached", work.objects() - work.objects_compiled()}};
  }
  if (work.calibration_runs() > 0) {
    json["calibration_runs"] = {{"total", work.calibration_runs()},
                                {"made", work.calibration_runs_made()},
                                {"cached", work.calibration_runs() - work.calibration_runs_made()}};
  }
  json["result_cached"] = work.result_cached();
  json["changed_files"] = outcome.changed;
  json["uploaded_bytes"] = outcome.uploaded_bytes;
  json["downloaded_bytes"] = outcome.downloaded_bytes;
  for (const v1::Kernel& kernel : result.kernels()) json["explain"].push_back(JsonOf(kernel));
}

std::string Summarize(const CompileOutcome& outcome) {
  const Json report = Json::parse(outcome.result.report());
  const v1::Work& work = outcome.result.work();
  std::string text =
      fmt::format("{} for {}: {} of RAM, {} of weights in flash; {} of {} kernels cached",
                  report.value("name", ""), report.value("target", ""),
                  FormatByteSize(report.value("arena_bytes", int64_t{0})),
                  FormatByteSize(report.value("weight_bytes", int64_t{0})),
                  work.kernels() - work.kernels_lowered(), work.kernels());
  if (work.objects() > 0) {
    text +=
        fmt::format(", {} of {} objects", work.objects() - work.objects_compiled(), work.objects());
  }
  if (work.calibration_runs() > 0) {
    text += fmt::format(", {} of {} calibration runs",
                        work.calibration_runs() - work.calibration_runs_made(),
                        work.calibration_runs());
  }
  if (!outcome.output_dir.empty()) {
    text += fmt::format("; {} of {} files written in {}", outcome.changed.size(),
                        outcome.result.outputs_size(), outcome.output_dir.string());
  }
  return LayerErrorTable(report) + Printable(text);
}

ExitStatus PresentOutcome(Context& context, const CompileOutcome& outcome) {
  AddOutcomeToResult(context, outcome);
  context.Report(wire::DiagnosticsOf(outcome.result.diagnostics()));
  if (!outcome.result.ok()) return kRefused;
  context.Say(Explanation(outcome.result) + Summarize(outcome));
  return kDone;
}

ExitStatus PresentOutcomeList(Context& context, const std::vector<CompileOutcome>& outcomes) {
  ExitStatus status = kDone;
  Json whole = std::exchange(context.result(), Json::object());
  for (const CompileOutcome& outcome : outcomes) {
    context.result() = {{"name", outcome.name}, {"target", outcome.target}};
    status = std::max(status, PresentOutcome(context, outcome));
    Json item = std::move(context.result());
    item.emplace("diagnostics", Json::array());
    for (const Json& diagnostic : item["diagnostics"]) whole["diagnostics"].push_back(diagnostic);
    whole["results"].push_back(std::move(item));
  }
  whole["ok"] = status == kDone && whole.value("ok", true);
  context.result() = std::move(whole);
  return status;
}

ExitStatus PresentOutcomes(Context& context, const std::vector<CompileOutcome>& outcomes) {
  return outcomes.size() == 1 ? PresentOutcome(context, outcomes.front())
                              : PresentOutcomeList(context, outcomes);
}

void ReportFlags::Define(Flags& flags) {
  flags.Switch("--explain", "Say for each kernel whether it was cached, and what changed",
               &explain_);
  flags.Add("--depfile", "FILE", "Write a Make rule that lists every file read", &depfile_);
  flags.Add("--stamp", "FILE", "Touch this file after every success; the depfile's target",
            &stamp_);
}

void ReportFlags::AddJob(const std::vector<CompileOutcome>& outcomes, const LocalFiles& files) {
  for (const CompileOutcome& outcome : outcomes) {
    for (const v1::Output& output : outcome.result.outputs()) {
      outputs_.push_back((outcome.output_dir / output.path()).lexically_normal());
    }
  }
  for (const auto& [path, identity] : files.identities()) {
    if (!identity.empty()) inputs_.push_back(path);
  }
}

void ReportFlags::Prepare(CompileJob& job) const {
  job.details.set_kernels(explain_);
  job.check_outputs = [this](const OwnFiles& own_files) {
    own_files.Check(depfile_, IsOwnDepfile);
    own_files.Check(stamp_, [](const Path&) { return true; });  // It keeps its bytes.
  };
}

void ReportFlags::Write(const OwnFiles& own_files) {
  if (!depfile_.empty()) {
    const std::string rule = FormatDepfile(stamp_.empty() ? outputs_ : std::vector{stamp_},
                                           {inputs_.begin(), inputs_.end()}, ExecutablePath(),
                                           EnvironmentValue("MAKELEVEL").has_value());
    own_files.Write(depfile_, rule, IsOwnDepfile);
  }
  if (!stamp_.empty() && utimensat(AT_FDCWD, stamp_.c_str(), nullptr, 0) != 0) {
    own_files.Write(stamp_, "", [](const Path&) { return false; });
  }
  outputs_.clear();
  inputs_.clear();
}

void FolderCompileFlags::Define(Flags& flags) {
  flags.Add("-o,--output", "DIR", "Where the files go (default: the current folder)", &output_dir);
  compile.Define(flags);
  reports.Define(flags);
}

CompileJob FolderCompileFlags::Job() const {
  CompileJob job = compile.JobForAllTargets(output_dir);
  reports.Prepare(job);
  return job;
}

}  // namespace ingot::cli
