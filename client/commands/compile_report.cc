#include "client/commands/compile_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "client/commands/quantize_flags.h"
#include "html/model_view.h"
#include "support/timing.h"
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

std::string EstimateLine(const nlohmann::ordered_json& report) {
  const std::string estimate = EstimateText(report);
  if (estimate.empty()) return "";
  const bool has_npu = report.value("target", "").find("+ethos") != std::string::npos;
  const int64_t on_npu = report.value(
      nlohmann::ordered_json::json_pointer("/backends/vela/cycles_estimate"), int64_t{0});
  return fmt::format(
      "{} takes an estimated {}, by {}{}\n", has_npu ? "the core's part of a run" : "a run",
      estimate, Printable(report.value("estimate_basis", "")),
      on_npu > 0 ? fmt::format("; the NPU's {}, by Vela", FormatCycles(on_npu, 0)) : "");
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

void AddOutcomeToResult(Console& console, const CompileOutcome& outcome) {
  const v1::CompileResult& result = outcome.result;
  const v1::Work& work = result.work();
  Json& json = console.result();
  if (result.ok() && console.wants_json()) json.update(Json::parse(result.report()));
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
  return LayerErrorTable(report) + EstimateLine(report) + Printable(text);
}

ExitStatus PresentOutcome(Console& console, const CompileOutcome& outcome) {
  AddOutcomeToResult(console, outcome);
  console.Report(wire::DiagnosticsOf(outcome.result.diagnostics()));
  if (!outcome.result.ok()) return kRefused;
  console.Say(Explanation(outcome.result) + Summarize(outcome));
  return kDone;
}

ExitStatus PresentOutcomeList(Console& console, const std::vector<CompileOutcome>& outcomes) {
  ExitStatus status = kDone;
  Json whole = std::exchange(console.result(), Json::object());
  for (const CompileOutcome& outcome : outcomes) {
    console.result() = {{"name", outcome.name}, {"target", outcome.target}};
    status = std::max(status, PresentOutcome(console, outcome));
    Json item = std::move(console.result());
    item.emplace("diagnostics", Json::array());
    for (const Json& diagnostic : item["diagnostics"]) whole["diagnostics"].push_back(diagnostic);
    whole["results"].push_back(std::move(item));
  }
  whole["ok"] = status == kDone && whole.value("ok", true);
  console.result() = std::move(whole);
  return status;
}

ExitStatus PresentOutcomes(Console& console, const std::vector<CompileOutcome>& outcomes) {
  return outcomes.size() == 1 ? PresentOutcome(console, outcomes.front())
                              : PresentOutcomeList(console, outcomes);
}

}  // namespace ingot::cli
