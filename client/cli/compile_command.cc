#include "client/cli/compile_flags.h"
#include "client/cli/compile_report.h"
#include "client/cli/subcommand.h"

namespace ingot::cli {
namespace {

class CompileCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("-o,--output", "DIR", "Where the files go (default: the current folder)",
              &output_dir_);
    compile_.Define(flags);
    reports_.Define(flags);
  }

  ExitStatus Run(Context& context) override {
    context.set_subject(compile_.model);
    CompileJob job = compile_.JobForAllTargets(output_dir_);
    job.details.set_kernels(reports_.explain());
    CompileClient client(context);
    const std::vector<CompileOutcome> outcomes = client.Run(job);
    const ExitStatus status = PresentOutcomes(context, outcomes);
    if (status == kDone) {
      reports_.AddJob(outcomes, client.files());
      reports_.Write();
    }
    return status;
  }

 private:
  CompileFlags compile_;
  ReportFlags reports_;
  Path output_dir_ = ".";
};

}  // namespace

std::unique_ptr<Subcommand> MakeCompile() { return std::make_unique<CompileCommand>(); }

}  // namespace ingot::cli
