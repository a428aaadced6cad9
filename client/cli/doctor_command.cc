#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/subcommand.h"
#include "ingot/v1/compiler.grpc.pb.h"
#include "support/process.h"
#include "support/spelling.h"
#include "support/toolchain.h"

namespace ingot::cli {
namespace {

// One thing that a core needs besides Ingot.
struct ToolNeed {
  std::string purpose;
  std::string tool;
  std::string packages;  // Debian's, or empty if it has none.
  bool is_met = false;
  std::vector<std::string> cores;
};

// A cross compiler is often installed without its C library.
bool FindsItsLibrary(const Core& core) {
  try {
    const Toolchain toolchain = FindToolchain(core.name);
    Command command{.argv = {toolchain.compiler, "-E", "-x", "c", "-"}};
    command.argv.insert(command.argv.end(), toolchain.flags.begin(), toolchain.flags.end());
    return RunProcess(command, {}, "#include <math.h>\n#include <string.h>\n").ok();
  } catch (const Error&) {
    return false;
  }
}

class DoctorCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("-t,--target", "TARGET",
              "Fail unless this one has all that it needs (default: list all)", &targets_);
  }

  ExitStatus Run(Context& context) override {
    for (const std::string& target : targets_) AddNeeds(CoreFor(context, target));
    for (const Core& core : targets_.empty() ? Cores() : std::span<const Core>()) AddNeeds(core);

    std::vector<std::vector<std::string>> rows = {{"", "to", "tool", "for"}};
    std::vector<std::string> packages;
    bool lacks = false;
    for (const ToolNeed& need : needs_) {
      rows.push_back({need.is_met ? "found" : "MISSING", need.purpose, need.tool,
                      fmt::format("{}", fmt::join(need.cores, " "))});
      context.result()["tools"].push_back({{"tool", need.tool},
                                           {"found", need.is_met},
                                           {"targets", need.cores},
                                           {"packages", need.packages}});
      lacks |= !need.is_met;
      if (!need.is_met && !need.packages.empty() &&
          std::ranges::count(packages, need.packages) == 0) {
        packages.push_back(need.packages);
      }
    }
    context.Print(FormatTable("llll", rows));
    context.Say("`ingot compile` needs none of these; `ingot run`, projects and --emit lib do.");
    if (!packages.empty()) {
      const std::string line = fmt::format("sudo apt install {}", fmt::join(packages, " "));
      context.result()["install"] = line;
      context.Print(fmt::format("\nOn Debian or Ubuntu:\n  {}\n", line));
    }
    return lacks && !targets_.empty() ? kRefused : kDone;
  }

 private:
  // Only the daemon knows chips and boards.
  static const Core& CoreFor(Context& context, const std::string& target) {
    if (target == "host" || FindCore(target) != nullptr) return CoreOf(target);
    const auto list = context.connection().Call(&v1::Compiler::Stub::ListTargets, {});
    std::vector<std::string> names;
    for (const v1::Target& known : list.targets()) {
      if (known.name() == target.substr(0, target.find('+'))) return CoreOf(known.core());
      names.push_back(known.name());
    }
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("there is no target '{}'", target),
                 .hint = SuggestName(target, names)});
  }

  void AddNeeds(const Core& core) {
    if (core.is_native()) {
      Need(core, {"build", "cc", "gcc libc6-dev"}, [&] { return FindsItsLibrary(core); });
      return;
    }
    if (const CrossCompiler* compiler = core.compiler) {
      Need(core,
           {"build", std::string(compiler->programs.front()), std::string(compiler->packages)},
           [&] { return FindsItsLibrary(core); });
    }
    if (core.emulator.command.empty()) return;
    const std::string& emulator = core.emulator.command[0];
    Need(core, {"emulate", emulator, std::string(core.emulator.package)},
         [&] { return FindProgram(emulator).has_value(); });
  }

  // Each tool is tried once.
  void Need(const Core& core, ToolNeed need, const std::function<bool()>& is_met) {
    auto known = std::ranges::find(needs_, need.tool, &ToolNeed::tool);
    if (known == needs_.end()) {
      need.is_met = is_met();
      known = needs_.insert(needs_.end(), std::move(need));
    }
    known->cores.emplace_back(core.name);
  }

  std::vector<std::string> targets_;
  std::vector<ToolNeed> needs_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeDoctor() { return std::make_unique<DoctorCommand>(); }

}  // namespace ingot::cli
