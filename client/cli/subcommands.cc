#include <algorithm>
#include <memory>
#include <utility>

#include "client/cli/subcommand.h"
#include "client/commands/compiling.h"

namespace ingot::cli {

using MakeSubcommand = std::unique_ptr<Subcommand>();

MakeSubcommand MakeCompile;
MakeSubcommand MakeEval;
MakeSubcommand MakeInspect;
MakeSubcommand MakeWatch;
MakeSubcommand MakeBuild;
MakeSubcommand MakeRun;
MakeSubcommand MakeProjectCreate;
MakeSubcommand MakeProjectBuild;
MakeSubcommand MakeProjectFlash;
MakeSubcommand MakeProjectTemplates;
MakeSubcommand MakeProjectServe;
MakeSubcommand MakeTune;
MakeSubcommand MakeTuneList;
MakeSubcommand MakeTuneFollow;
MakeSubcommand MakeTuneCancel;
MakeSubcommand MakeTuneResume;
MakeSubcommand MakeTuneLend;
MakeSubcommand MakeTuneExport;
MakeSubcommand MakeTuneImport;
MakeSubcommand MakeTuneMerge;
MakeSubcommand MakeWorker;
MakeSubcommand MakeDevices;
MakeSubcommand MakeTargets;
MakeSubcommand MakeDoctor;
MakeSubcommand MakeCacheStats;
MakeSubcommand MakeCacheVerify;
MakeSubcommand MakeCacheGc;
MakeSubcommand MakeDaemonStatus;
MakeSubcommand MakeDaemonStop;
MakeSubcommand MakeDaemonBackup;
MakeSubcommand MakeDaemonRestore;

namespace {

struct SubcommandRow {
  const char* name;
  const char* summary;
  MakeSubcommand* make = nullptr;  // Null for a row that only groups those after it.
};

constexpr SubcommandRow RowOf(CompilingCommand::Kind kind, MakeSubcommand* make) {
  const CompilingCommand::Name& name = CompilingCommand::kNames[static_cast<int>(kind)];
  return {name.word, name.summary, make};
}

constexpr char kExitStatusHelp[] =
    "0 if done, 1 if the model or the request was refused, 2 for wrong usage, and 3 if the daemon "
    "could not be reached or denied access.";

constexpr SubcommandRow kSubcommands[] = {
    {"", "Compile TFLite and ONNX models to fast, dependency-free C"},
    RowOf(CompilingCommand::Kind::kCompile, MakeCompile),
    {"run", "Compile a model and run it on this machine, an emulator or a device", MakeRun},
    {"eval", "Run a data set on a device, and score the outputs", MakeEval},
    RowOf(CompilingCommand::Kind::kInspect, MakeInspect),
    RowOf(CompilingCommand::Kind::kWatch, MakeWatch),
    RowOf(CompilingCommand::Kind::kBuild, MakeBuild),
    {"tune", "Search for faster schedules of a model's kernels", MakeTune},
    {"tune list", "List the team's tuning jobs", MakeTuneList},
    {"tune follow", "Show a job's progress, and then its result", MakeTuneFollow},
    {"tune cancel", "Stop a job, and keep its records", MakeTuneCancel},
    {"tune resume", "Let a job go on, and follow it", MakeTuneResume},
    {"tune lend", "Lend a device until a job stops", MakeTuneLend},
    {"tune export", "Write the team's records as a log", MakeTuneExport},
    {"tune import", "Add logs to the team's records", MakeTuneImport},
    {"tune merge", "Join logs into one, without a daemon", MakeTuneMerge},
    {"project", "Make, build and flash firmware for a board"},
    {"project create", "Make a firmware project for a model", MakeProjectCreate},
    {"project build", "Build a project's firmware", MakeProjectBuild},
    {"project flash", "Put a project's firmware on its board", MakeProjectFlash},
    {"project templates", "List the platforms and their boards, or copy the templates",
     MakeProjectTemplates},
    {"project serve", "Serve microTVM's Project API for a template or a project", MakeProjectServe},
    {"worker", "Lend a device to the daemon, for remote runs and tuning", MakeWorker},
    {"devices", "List this machine's devices, and those that workers lend", MakeDevices},
    {"targets", "List the cores, chips and boards to compile for", MakeTargets},
    {"doctor", "Say what this machine lacks for a target, and how to install it", MakeDoctor},
    {"cache", "Look after the daemon's cache"},
    {"cache stats", "Show the cache's size and hit counts", MakeCacheStats},
    {"cache verify", "Read every entry, and remove the damaged ones", MakeCacheVerify},
    {"cache gc", "Evict old entries and remove stray files", MakeCacheGc},
    {"daemon", "Look after the daemon"},
    {"daemon status", "Show whether the daemon runs, and where", MakeDaemonStatus},
    {"daemon stop", "Stop the daemon once its compiles have finished", MakeDaemonStop},
    {"daemon backup", "Write every team's tuning records to a file", MakeDaemonBackup},
    {"daemon restore", "Add the tuning records of a backup", MakeDaemonRestore},
};

}  // namespace

ExitStatus RunCommandLine(int argc, const char* const* argv) {
  Context context;
  ExitStatus status = kDone;
  bool parsed = false;
  try {
    std::vector<std::unique_ptr<Subcommand>> subcommands;
    std::vector<CommandSyntax> syntax;
    for (const SubcommandRow& row : kSubcommands) {
      Flags& flags =
          syntax.emplace_back(CommandSyntax{row.name, row.summary, {}, kExitStatusHelp}).flags;
      const auto& subcommand = subcommands.emplace_back(row.make ? row.make() : nullptr);
      if (subcommand) subcommand->Define(flags);
      context.DefineFlags(flags);
    }
    const std::optional<ParsedCommand> command =
        ParseCommandLine("ingot", std::move(syntax), argc, argv);
    if (!command) return kDone;
    parsed = true;
    status = subcommands[command->index]->Run(context);
  } catch (const std::exception&) {
    // Parsing may have stopped before it came to --json.
    if (!parsed)
      context.set_wants_json(std::count(argv, argv + argc, std::string_view("--json")) > 0);
    status = context.ReportCurrentError();
  }
  context.FlushResult();
  return status;
}

}  // namespace ingot::cli
