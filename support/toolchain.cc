#include "support/toolchain.h"

#include <algorithm>
#include <chrono>

#include "support/diagnostic.h"
#include "support/process.h"

namespace ingot {
namespace {

Toolchain LocateCompiler(std::string_view name, std::string_view target, std::string hint) {
  const auto path = FindProgram(name);
  if (!path) {
    throw Error(Diagnostic{
        .code = code::kToolFailed,
        .message = fmt::format("cannot find the C compiler '{}' for {}", Printable(name), target),
        .hint = std::move(hint)});
  }
  const std::string real_name = std::filesystem::canonical(*path).filename();
  const std::string file_name = path->filename();
  return {.name = file_name,
          .compiler = *path,
          .is_clang = (file_name + real_name).find("clang") != std::string::npos};
}

std::string AskCompiler(const Toolchain& toolchain, const std::string& question) {
  const std::string answer =
      RunTool({.argv = {toolchain.compiler, question}}, {.timeout = std::chrono::seconds(60)});
  return answer.substr(0, answer.find('\n'));
}

}  // namespace

Toolchain FindToolchain(std::string_view target, std::string_view name) {
  const Core& core = CoreOf(target);
  if (core.is_native()) {
    return LocateCompiler(name.empty() ? "cc" : name, target,
                          name.empty() ? "on Debian: apt install gcc libc6-dev" : "");
  }
  const CrossCompiler& usual = *core.compiler;
  const auto installed = std::ranges::find_if(
      usual.programs, [](std::string_view program) { return FindProgram(program).has_value(); });
  Toolchain toolchain =
      name.empty()
          ? LocateCompiler(installed == usual.programs.end() ? usual.programs[0] : *installed,
                           target, fmt::format("on Debian: apt install {}", usual.packages))
          : LocateCompiler(name, target, "");
  toolchain.flags = toolchain.is_clang ? usual.clang_flags : usual.gcc_flags;
  if (toolchain.is_clang && core.isa == Isa::kArmM) {  // Clang brings no C library for it.
    const std::filesystem::path libc =
        AskCompiler(FindToolchain(target), "-print-file-name=libc.a");
    toolchain.flags.insert(toolchain.flags.end(),
                           {"-isystem", weakly_canonical(libc.parent_path() / "../include")});
    // Older ones assume that bare metal forbids it, which rules out the assembly.
    if (core.features.thumb2) toolchain.flags.emplace_back("-munaligned-access");
  }
  return toolchain;
}

std::string Toolchain::Identity() const {
  return fmt::format("{}; {}; {}", AskCompiler(*this, "--version"),
                     AskCompiler(*this, "-dumpmachine"), fmt::join(flags, " "));
}

std::filesystem::path Toolchain::Tool(std::string_view tool) const {
  // A cross compiler's companions share its prefix, and lie beside it.
  const std::string prefix = name.substr(0, name.rfind("-gcc") + 1);
  const std::string program = prefix + std::string(tool);
  if (auto path = FindProgram((compiler.parent_path() / program).string())) return *path;
  if (auto path = FindProgram(program)) return *path;
  Fail(code::kToolFailed, "cannot find '{}', which belongs with {}", program, name);
}

}  // namespace ingot
