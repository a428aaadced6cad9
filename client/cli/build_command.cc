#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/compile_report.h"
#include "client/cli/manifest.h"
#include "client/cli/subcommand.h"

namespace ingot::cli {
namespace {

class BuildCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("MANIFEST", "", "The list of models (default: ingot.toml)", &manifest_);
    flags.Add("-o,--output", "DIR", "Holds a folder per target (default: as the manifest says)",
              &output_dir_);
    reports_.Define(flags);
  }

  ExitStatus Run(Context& context) override {
    if (std::filesystem::is_directory(manifest_)) manifest_ /= "ingot.toml";
    std::vector<CompileJob> jobs = ReadManifest(manifest_, output_dir_);
    reports_.AddInput(manifest_);
    context.own_files().AddInput(manifest_);
    for (const CompileJob& job : jobs) context.own_files().AddInput(job.model);

    // A model that is refused does not stop the others, so that one call shows every problem.
    ExitStatus status = kDone;
    for (CompileJob& job : jobs) {
      reports_.Prepare(job);
      status = std::max(status, BuildModel(context, job));
      if (status == kUnreachable) break;
    }
    for (const auto& [target, bytes] : shared_scratch_) {
      context.result()["shared_scratch_bytes"][target] = bytes;
      context.Say(fmt::format("the models for {} can share {} bytes of scratch", target, bytes));
    }
    context.result()["ok"] = status == kDone;
    if (status == kDone) reports_.Write(context.own_files());
    return status;
  }

 private:
  ExitStatus BuildModel(Context& context, const CompileJob& job) {
    context.set_subject(job.model);
    try {
      CompileClient client(context);
      const std::vector<CompileOutcome> outcomes = client.Run(job);
      reports_.AddJob(outcomes, client.files());
      for (const CompileOutcome& outcome : outcomes) NoteScratch(outcome);
      return PresentOutcomeList(context, outcomes);
    } catch (const Error&) {
      return context.ReportCurrentError();
    }
  }

  void NoteScratch(const CompileOutcome& outcome) {
    if (!outcome.result.ok()) return;
    const int64_t bytes = Json::parse(outcome.result.report()).value("scratch_bytes", int64_t{0});
    if (bytes > 0)
      shared_scratch_[outcome.target] = std::max(shared_scratch_[outcome.target], bytes);
  }

  std::map<std::string, int64_t> shared_scratch_;  // By target.
  Path manifest_ = "ingot.toml";
  Path output_dir_;
  ReportFlags reports_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeBuild() { return std::make_unique<BuildCommand>(); }

}  // namespace ingot::cli
