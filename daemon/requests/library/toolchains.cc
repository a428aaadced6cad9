#include "daemon/requests/library/toolchains.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "support/diagnostic.h"
#include "support/files.h"
#include "support/process.h"

namespace ingot {
namespace {

constexpr auto kCompilerTime = std::chrono::minutes(30);

ToolchainSettings WithJobCount(ToolchainSettings settings) {
  cpu_set_t cores;
  if (settings.jobs == 0) {
    settings.jobs = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  }
  return settings;
}

// Such as "cc", "clang-19" or "arm-none-eabi-gcc".
bool LooksLikeCompiler(std::string_view name) {
  if (name.find('/') != std::string_view::npos) return false;
  name = name.substr(0, name.find_last_not_of("-.0123456789") + 1);
  return name == "cc" || name == "gcc" || name == "clang" || name.ends_with("-gcc");
}

bool ServesTarget(const Toolchain& toolchain, const std::string& target) {
  const std::string machine = RunTool(CompilerCommand(toolchain, {"-dumpmachine"}));
  const CrossCompiler* usual = CoreOf(target).compiler;
  return !usual || std::ranges::any_of(usual->machines, [&](std::string_view start) {
    return machine.starts_with(start);
  });
}

}  // namespace

Toolchains::Toolchains(ToolchainSettings settings)
    : settings_(WithJobCount(std::move(settings))), free_jobs_(settings_.jobs) {}

Toolchain Toolchains::Choose(const std::string& target, const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [candidate, program] : settings_.configured) {
    names.push_back(candidate);
    if (!name.empty() && candidate != name) continue;
    Toolchain toolchain = FindToolchain(target, program);
    if (ServesTarget(toolchain, target)) return toolchain;
  }
  const bool is_configured = std::count(names.begin(), names.end(), name) > 0;
  if (name.empty() ? names.empty() || settings_.allow_any_installed
                   : settings_.allow_any_installed && !is_configured && LooksLikeCompiler(name)) {
    Toolchain toolchain = FindToolchain(target, name);
    if (ServesTarget(toolchain, target)) return toolchain;
  }
  Diagnostic problem{.code = code::kInvalidOption,
                     .message = fmt::format("the daemon has no toolchain{} for {}",
                                            name.empty() ? "" : " '" + name + "'", target),
                     .hint = "its operator can add one with 'ingotd --toolchain NAME=COMPILER'"};
  if (!names.empty()) problem.notes = {fmt::format("it has {}", fmt::join(names, ", "))};
  throw Error(std::move(problem));
}

std::shared_ptr<const KnownToolchain> Toolchains::Find(const std::string& target,
                                                       const std::string& name) {
  const std::pair key(CoreOf(target).isa, name);
  std::shared_ptr<const KnownToolchain> known;
  {
    const Lock lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) known = found->second;
  }
  if (known && known->IsCurrent()) return known;
  known = std::make_shared<KnownToolchain>(Choose(target, name));
  const Lock lock(mutex_);
  return known_[key] = known;
}

std::vector<std::string> Toolchains::ArgumentsFor(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"-pipe", "-c", "ingot.c", "-o", "ingot.o"});
  return flags;
}

std::string Toolchains::Compile(const KnownToolchain& tools, const std::vector<std::string>& flags,
                                std::string_view source, const cache::Checkpoint& checkpoint) {
  while (!free_jobs_.try_acquire_for(std::chrono::milliseconds(50))) checkpoint();
  const std::shared_ptr<void> job(nullptr, [this](void*) { free_jobs_.release(); });
  checkpoint();

  // The object records its source's name, so that is always the same.
  const TempDir folder;
  WriteFile(folder / "ingot.c", source);
  Command command = CompilerCommand(tools.toolchain(), ArgumentsFor(flags));
  command.directory = folder.path();
  RunTool(command, {.timeout = kCompilerTime, .checkpoint = checkpoint});
  tools.CheckCurrent();
  return ReadFile(folder / "ingot.o");
}

}  // namespace ingot
