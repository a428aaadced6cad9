#include "client/commands/compiling.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "client/commands/compile_report.h"
#include "client/commands/depfile.h"
#include "client/commands/manifest.h"
#include "html/model_view.h"
#include "support/boards.h"
#include "support/cores.h"
#include "support/text.h"
#include "support/units.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr const char* kGoalsToCompare[] = {"speed", "size", "ram"};

// For a microcontroller, the page compares the build for each goal.
void AddOtherGoals(CompileJob& job) {
  const std::string target = job.targets[0].options.target();
  const Board* board = FindBoard(target);
  const Core* core = FindCore(board ? board->target : target);
  if (core == nullptr || core->system != System::kBareMetal) return;
  for (const char* goal : kGoalsToCompare) {
    auto other = job.targets[0];
    other.options.set_optimize(goal);
    job.targets.push_back(std::move(other));
  }
}

std::string PortTable(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  for (const std::string side : {"input", "output"}) {
    for (const Json& port : report.value(side + "s", Json::array())) {
      rows.push_back({side, port.value("name", ""),
                      port.value("dtype", "") + port.value("shape", Json::array()).dump()});
      if (!port.contains("scale")) continue;
      rows.back().push_back(fmt::format("scale {}, zero point {}", port["scale"].dump(),
                                        port.value("zero_point", Json(0)).dump()));
    }
  }
  return FormatTable("llll", rows);
}

std::string LayerTable(const v1::CompileResult& result, const Json& report) {
  std::vector<std::vector<std::string>> rows = {
      {"#", "nodes", "kernel", "inputs", "outputs", "MACs", "RAM", "flash"}};
  int64_t macs = 0;
  for (const v1::Layer& layer : result.layers()) {
    rows.push_back({std::to_string(rows.size() - 1), Excerpt(layer.nodes(), 44), layer.emitter(),
                    Excerpt(fmt::format("{}", fmt::join(layer.inputs(), " ")), 44),
                    Excerpt(fmt::format("{}", fmt::join(layer.outputs(), " ")), 44),
                    std::to_string(layer.macs()), FormatByteSize(layer.live_bytes()),
                    FormatByteSize(layer.weight_bytes())});
    macs += layer.macs();
  }
  rows.push_back({"", "whole model", "", "", "", std::to_string(macs),
                  FormatByteSize(report.value("arena_bytes", int64_t{0})),
                  FormatByteSize(report.value("weight_bytes", int64_t{0}))});
  if (!report.contains("cycles_estimate")) return FormatTable("rllllrrr", rows);
  rows.front().emplace_back("cycles, estimated");
  for (int i = 0; i < result.layers_size(); ++i)
    rows[i + 1].push_back(std::to_string(result.layers(i).cycles_estimate()));
  rows.back().push_back(report["cycles_estimate"].dump());
  return FormatTable("rllllrrrr", rows);
}

}  // namespace

void CompilingCommand::Define(Flags& flags) {
  if (kind_ == Kind::kInspect) {
    compile_.Define(flags);
    flags.Add("--html", "FILE", "Also write a page, with a picture of the arena over time", &page_);
    return;
  }
  if (kind_ == Kind::kBuild) {
    manifest_ = "ingot.toml";
    flags.Add("MANIFEST", "", "The list of models (default: ingot.toml)", &manifest_);
    flags.Add("-o,--output", "DIR", "Holds a folder per target (default: as the manifest says)",
              &output_dir_);
  } else {
    output_dir_ = ".";
    flags.Add("-o,--output", "DIR", "Where the files go (default: the current folder)",
              &output_dir_);
    compile_.Define(flags);
  }
  flags.Switch("--explain", "Say for each kernel whether it was cached, and what changed",
               &explain_);
  flags.Add("--depfile", "FILE", "Write a Make rule that lists every file read", &depfile_);
  flags.Add("--stamp", "FILE", "Touch this file after every success; the depfile's target",
            &stamp_);
}

std::vector<CompileJob> CompilingCommand::Jobs() {
  std::vector<CompileJob> jobs;
  if (kind_ == Kind::kBuild) {
    if (compile_.tree->IsFolder(manifest_)) manifest_ /= "ingot.toml";
    jobs = ReadManifest(manifest_, output_dir_, compile_);
    inputs_.insert(manifest_);
  } else {
    jobs = {kind_ == Kind::kInspect ? compile_.Job({}) : compile_.JobForAllTargets(output_dir_)};
  }
  for (CompileJob& job : jobs) {
    job.details.set_kernels(explain_);
    job.details.set_layers(kind_ == Kind::kInspect);
  }
  if (!page_.empty()) AddOtherGoals(jobs[0]);
  return jobs;
}

ExitStatus CompilingCommand::Present(Console& console, const std::vector<CompileOutcome>& outcomes,
                                     const std::vector<Path>& read) {
  if (kind_ == Kind::kInspect) return PresentLayers(console, outcomes);
  const ExitStatus status = kind_ == Kind::kBuild ? PresentOutcomeList(console, outcomes)
                                                  : PresentOutcomes(console, outcomes);
  if (status != kDone) return status;
  inputs_.insert(read.begin(), read.end());
  for (const CompileOutcome& outcome : outcomes) {
    if (kind_ == Kind::kBuild) NoteScratch(outcome);
    for (const v1::Output& output : outcome.result.outputs()) {
      outputs_.push_back((outcome.output_dir / output.path()).lexically_normal());
    }
  }
  return kDone;
}

ExitStatus CompilingCommand::PresentLayers(Console& console,
                                           const std::vector<CompileOutcome>& outcomes) {
  const CompileOutcome& outcome = outcomes.at(0);
  if (!outcome.result.ok()) return PresentOutcome(console, outcome);
  console.Report(wire::DiagnosticsOf(outcome.result.diagnostics()));
  AddOutcomeToResult(console, outcome);
  Json& layers = console.result()["layers"] = Json::array();
  for (const v1::Layer& layer : outcome.result.layers()) {
    // These take the place of the report's layers, so they must have all of their fields.
    layers.emplace_back(JsonOf(layer))["kernel"] = layer.symbol().substr(outcome.name.size() + 1);
  }

  const Json report = Json::parse(outcome.result.report());
  console.Print(PortTable(report) + "\n" + LayerTable(outcome.result, report));
  if (!page_.empty()) {
    Html page = ModelView(outcome.result);
    std::vector<std::pair<std::string, std::string>> builds;
    for (size_t i = 1; i < outcomes.size(); ++i) {
      if (outcomes[i].result.ok())
        builds.emplace_back(kGoalsToCompare[i - 1], outcomes[i].result.report());
    }
    if (!builds.empty()) page += BuildsView(builds);
    page_text_ = page.AsPage(outcome.name);
  }
  console.Say(Summarize(outcome));
  return kDone;
}

void CompilingCommand::NoteScratch(const CompileOutcome& outcome) {
  const int64_t bytes = Json::parse(outcome.result.report()).value("scratch_bytes", int64_t{0});
  if (bytes > 0) shared_scratch_[outcome.target] = std::max(shared_scratch_[outcome.target], bytes);
}

void CompilingCommand::Finish(Console& console, ExitStatus status) const {
  for (const auto& [target, bytes] : shared_scratch_) {
    console.result()["shared_scratch_bytes"][target] = bytes;
    console.Say(fmt::format("the models for {} can share {} bytes of scratch", target, bytes));
  }
  if (kind_ == Kind::kBuild || kind_ == Kind::kWatch) console.result()["ok"] = status == kDone;
}

std::string CompilingCommand::TakeDepfileText(const Path& anchor, bool for_make) {
  const std::vector<Path> outputs = std::exchange(outputs_, {});
  const std::set<Path> inputs = std::exchange(inputs_, {});
  if (depfile_.empty()) return "";
  return FormatDepfile(stamp_.empty() ? outputs : std::vector{stamp_}, inputs, anchor, for_make);
}

}  // namespace ingot::cli
