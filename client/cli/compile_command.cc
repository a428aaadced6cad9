#include "client/cli/compile_report.h"
#include "client/cli/subcommand.h"

namespace ingot::cli {
namespace {

class CompileCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override { flags_.Define(flags); }

  ExitStatus Run(Context& context) override {
    context.set_subject(flags_.compile.model);
    const CompileJob job = flags_.Job();
    CompileClient client(context);
    const std::vector<CompileOutcome> outcomes = client.Run(job);
    const ExitStatus status = PresentOutcomes(context, outcomes);
    if (status == kDone) {
      flags_.reports.AddJob(outcomes, client.files());
      flags_.reports.Write(context.own_files());
    }
    return status;
  }

 private:
  FolderCompileFlags flags_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeCompile() { return std::make_unique<CompileCommand>(); }

}  // namespace ingot::cli
