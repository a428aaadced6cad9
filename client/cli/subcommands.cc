#include <algorithm>
#include <memory>

#include "client/cli/subcommand.h"

namespace ingot::cli {

using MakeSubcommand = std::unique_ptr<Subcommand>();

MakeSubcommand MakeCompile;
MakeSubcommand MakeInspect;
MakeSubcommand MakeWatch;
MakeSubcommand MakeBuild;
MakeSubcommand MakeTargets;
MakeSubcommand MakeCacheStats;
MakeSubcommand MakeCacheVerify;
MakeSubcommand MakeCacheGc;
MakeSubcommand MakeDaemonStatus;
MakeSubcommand MakeDaemonStop;

namespace {

struct SubcommandRow {
  const char* name;
  const char* summary;
  MakeSubcommand* make = nullptr;  // Null for a row that only groups those after it.
};

constexpr SubcommandRow kSubcommands[] = {
    {"", "Ingot compiles TFLite and ONNX models to fast, dependency-free C."},
    {"compile", "Compile a model to C", MakeCompile},
    {"inspect", "Show a model's layers: shapes, MACs, RAM and flash", MakeInspect},
    {"watch", "Compile a model again whenever it changes", MakeWatch},
    {"build", "Compile the models, targets and shapes of an ingot.toml", MakeBuild},
    {"targets", "List the cores, chips and boards to compile for", MakeTargets},
    {"cache", "Look after the daemon's cache"},
    {"cache stats", "Show the cache's size and hit counts", MakeCacheStats},
    {"cache verify", "Read every entry, and remove the damaged ones", MakeCacheVerify},
    {"cache gc", "Evict old entries and remove stray files", MakeCacheGc},
    {"daemon", "Look after the daemon"},
    {"daemon status", "Show whether the daemon runs, and where", MakeDaemonStatus},
    {"daemon stop", "Stop the daemon once its compiles have finished", MakeDaemonStop},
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
      Flags& flags = syntax.emplace_back(CommandSyntax{row.name, row.summary}).flags;
      const auto& subcommand = subcommands.emplace_back(row.make ? row.make() : nullptr);
      if (subcommand) subcommand->Define(flags);
      context.DefineFlags(flags);
    }
    const std::optional<ParsedCommand> command = ParseCommandLine("ingot", syntax, argc, argv);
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
