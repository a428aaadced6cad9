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
      return PresentOutcomeList(context, outcomes);
    } catch (const Error&) {
      return context.ReportCurrentError();
    }
  }

  Path manifest_ = "ingot.toml";
  Path output_dir_;
  ReportFlags reports_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeBuild() { return std::make_unique<BuildCommand>(); }

}  // namespace ingot::cli
