#include "support/toolchain.h"

#include <chrono>

#include "support/diagnostic.h"
#include "support/process.h"

namespace ingot {
namespace {

struct UsualToolchain {
  Architecture architecture;
  std::string_view target_prefix;
  std::string_view triple;
  std::string_view packages;
};

constexpr UsualToolchain kUsualToolchains[] = {
    {Architecture::kX86, "x86-64", "x86_64-linux-gnu", "gcc-x86-64-linux-gnu"},
    {Architecture::kAarch64, "aarch64", "aarch64-linux-gnu",
     "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"},
    {Architecture::kCortexM, "cortex-m", "arm-none-eabi",
     "gcc-arm-none-eabi libnewlib-arm-none-eabi"},
    {Architecture::kRiscv32, "rv32", "riscv64-unknown-elf",
     "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf"},
};

const UsualToolchain* UsualToolchainFor(std::string_view target) {
  for (const UsualToolchain& usual : kUsualToolchains) {
    if (target.starts_with(usual.target_prefix)) return &usual;
  }
  return nullptr;
}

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

// Clang is one program for all architectures, and brings no C library for bare metal.
std::vector<std::string> ClangCrossFlags(const UsualToolchain& usual, std::string_view target) {
  if (usual.architecture == Architecture::kRiscv32) {
    return {"--target=riscv32-unknown-elf", "-isystem",
            fmt::format("/usr/lib/picolibc/{}/include", usual.triple)};
  }
  std::vector<std::string> flags = {fmt::format("--target={}", usual.triple)};
  if (usual.architecture == Architecture::kCortexM) {
    const std::filesystem::path libc =
        AskCompiler(FindToolchain(target), "-print-file-name=libc.a");
    const std::filesystem::path headers = libc.parent_path() / "../include";
    // Enums are short in GCC's bare-metal ABI, and so in its newlib.
    flags.insert(flags.end(), {"-fshort-enums", "-isystem", weakly_canonical(headers)});
  }
  return flags;
}

}  // namespace

Architecture ArchitectureOf(std::string_view target) {
  if (target == "c" || target == "host") return Architecture::kPortable;
  if (const UsualToolchain* usual = UsualToolchainFor(target)) return usual->architecture;
  Fail(code::kInvalidOption, "no C toolchain is known for the target '{}'", Printable(target));
}

bool IsNative(Architecture architecture) {
#if defined(__x86_64__)
  if (architecture == Architecture::kX86) return true;
#elif defined(__aarch64__)
  if (architecture == Architecture::kAarch64) return true;
#endif
  return architecture == Architecture::kPortable;
}

Toolchain FindToolchain(std::string_view target, std::string_view name) {
  if (IsNative(ArchitectureOf(target))) {
    return LocateCompiler(name.empty() ? "cc" : name, target,
                          name.empty() ? "on Debian: apt install gcc libc6-dev" : "");
  }
  const UsualToolchain& usual = *UsualToolchainFor(target);
  Toolchain toolchain =
      name.empty() ? LocateCompiler(fmt::format("{}-gcc", usual.triple), target,
                                    fmt::format("on Debian: apt install {}", usual.packages))
                   : LocateCompiler(name, target, "");
  if (toolchain.is_clang) {
    toolchain.flags = ClangCrossFlags(usual, target);
  } else if (usual.architecture == Architecture::kRiscv32) {
    toolchain.flags = {"--specs=picolibc.specs"};
  }
  if (usual.architecture == Architecture::kCortexM) toolchain.flags.emplace_back("-mthumb");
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
