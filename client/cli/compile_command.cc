#include "client/cli/compile_command.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "client/cli/compile_client.h"
#include "client/commands/depfile.h"
#include "support/locations.h"

namespace ingot::cli {

ExitStatus CompileCommand::Run(Context& context) {
  ExitStatus status = kDone;
  for (const CompileJob& job : Jobs(context)) {
    context.set_subject(job.model);
    context.Report(job.warnings);
    try {
      CompileClient client(context);
      const std::vector<CompileOutcome> outcomes = client.Run(job);
      status = std::max(status, command_.Present(context, outcomes, client.files().paths()));
    } catch (const Error&) {
      status = std::max(status, context.ReportCurrentError());
    }
    if (status == kUnreachable) break;
  }
  command_.Finish(context, status);
  if (status == kDone) WriteSideFiles(context);
  return status;
}

std::vector<CompileJob> CompileCommand::Jobs(Context& context) {
  context.set_subject(command_.subject());
  std::vector<CompileJob> jobs = command_.Jobs();
  context.own_files().AddInput(command_.manifest());
  for (CompileJob& job : jobs) {
    context.own_files().AddInput(job.model);
    job.check_outputs = [this](const OwnFiles& own_files) {
      own_files.Check(command_.page(), IsOwnPage);
      own_files.Check(command_.depfile(), IsOwnDepfile);
      own_files.Check(command_.stamp(), [](const Path&) { return true; });  // It keeps its bytes.
    };
  }
  return jobs;
}

void CompileCommand::WriteSideFiles(Context& context) {
  const OwnFiles& own_files = context.own_files();
  if (!command_.page().empty()) own_files.Write(command_.page(), command_.page_text(), IsOwnPage);
  const std::string rule =
      command_.TakeDepfileText(ExecutablePath(), EnvironmentValue("MAKELEVEL").has_value());
  if (!command_.depfile().empty()) own_files.Write(command_.depfile(), rule, IsOwnDepfile);
  const Path& stamp = command_.stamp();
  if (!stamp.empty() && utimensat(AT_FDCWD, stamp.c_str(), nullptr, 0) != 0) {
    own_files.Check(stamp, [](const Path&) { return false; });
    WriteFile(stamp, "");
  }
}

std::unique_ptr<Subcommand> MakeCompile() {
  return std::make_unique<CompileCommand>(CompilingCommand::Kind::kCompile);
}
std::unique_ptr<Subcommand> MakeInspect() {
  return std::make_unique<CompileCommand>(CompilingCommand::Kind::kInspect);
}
std::unique_ptr<Subcommand> MakeBuild() {
  return std::make_unique<CompileCommand>(CompilingCommand::Kind::kBuild);
}

}  // namespace ingot::cli
