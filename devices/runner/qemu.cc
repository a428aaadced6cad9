#include <algorithm>
#include <utility>

#include "devices/runner/devices.h"
#include "devices/runner/harness_runner.h"
#include "support/diagnostic.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

// Each instruction takes 2^7 ns of virtual time: over two ticks of the counter, so that rounding
// ticks to instructions is exact.
constexpr int kIcountShift = 7;

HarnessPlatform BareMetalPlatform(const Core& core) {
  const Emulator& machine = core.emulator;
  return {
      .core = std::string(core.name),
      .source = core.isa == Isa::kArmM     ? "cortex_m.c"
                : core.isa == Isa::kXtensa ? "xtensa.c"
                                           : "riscv.c",
      .defines = {fmt::format("-DHARNESS_COUNTER={:#x}u", machine.counter),
                  fmt::format("-DHARNESS_COUNTER_MHZ={}u", machine.counter_megahertz),
                  fmt::format("-DHARNESS_ICOUNT_SHIFT={}", kIcountShift)},
      .link_flags = {"-nostartfiles", "-Tlink.ld",
                     fmt::format("-Wl,--defsym=harness_boot={:#x},--defsym=harness_memory={:#x},"
                                 "--defsym=harness_memory_bytes={}",
                                 machine.boot, machine.memory, machine.memory_mebibytes << 20)},
      .bare_metal = true,
  };
}

const Core& EmulatedCoreOf(const CompiledModel& model) {
  const Core& core = CoreOf(model.core);
  const Emulator& emulator = core.emulator;
  if (emulator.command.empty()) {
    throw Error(Diagnostic{
        .code = code::kInvalidOption,
        .message = fmt::format("the device 'qemu' has no machine for the target {}", model.target),
        .hint = "choose an Arm or RISC-V target with -t, or use --device host"});
  }
  const int64_t bytes = model.weight_bytes + model.arena_bytes;
  if (core.system == System::kBareMetal && bytes > int64_t{emulator.memory_mebibytes} << 20) {
    throw Error(
        Diagnostic{.code = code::kDoesNotFit,
                   .message = fmt::format("the model needs {} bytes, and QEMU's {} has {} MiB",
                                          bytes, emulator.machine, emulator.memory_mebibytes),
                   .hint = "--device host runs the same sources as portable C"});
  }
  if (!FindProgram(emulator.command[0])) {
    throw Error(
        Diagnostic{.code = code::kToolFailed,
                   .message = fmt::format("cannot find the emulator '{}'", emulator.command[0]),
                   .hint = fmt::format("on Debian: apt install {}", emulator.package)});
  }
  return core;
}

}  // namespace

std::vector<std::string> EmulatedTargets() {
  std::vector<std::string> targets;
  for (const Core& core : Cores()) {
    if (core.emulator.command.empty() || !FindProgram(core.emulator.command[0])) continue;
    try {
      FindToolchain(core.name);
    } catch (const Error&) {
      continue;
    }
    std::string& target = targets.emplace_back(core.name);
    for (const CoreOption& option : core.options) {
      if (!option.removes) target.append("+").append(option.name);
    }
  }
  return targets;
}

std::unique_ptr<Runner> LoadOnQemu(std::vector<CompiledModel> models,
                                   const RunnerOptions& options) {
  const Core& core = EmulatedCoreOf(models[0]);
  Command command{.argv = core.emulator.command};
  HarnessPlatform platform{
      .core = std::string(core.name), .source = "posix.c", .link_flags = {"-static"}};
  if (core.system == System::kBareMetal) {
    platform = BareMetalPlatform(core);
    command.side_channel = true;
    command.argv.insert(
        command.argv.end(),
        {"-machine", std::string(core.emulator.machine), "-nodefaults", "-display", "none",
         "-accel", "tcg,tb-size=64", "-icount", fmt::format("shift={},sleep=off", kIcountShift),
         "-semihosting-config", "enable=on,target=native", "-kernel"});
  }
  std::ranges::copy(core.compiler->link_flags, std::back_inserter(platform.link_flags));
  command.argv.emplace_back("harness");
  const bool traces = options.trace && CycleTrace::IsAvailable(core);
  if (traces) platform.defines.emplace_back("-DHARNESS_TRACE");
  HarnessProgram program = BuildHarness(models, platform, options);
  command.directory = program.folder.path();
  std::optional<CycleTrace> trace;
  if (traces) {
    trace.emplace(program, core, FindBoard(models[0].board));
    for (const std::string& argument : trace->EmulatorArguments()) command.argv.push_back(argument);
  }
  // Other guests are held to their machine's memory, which the emulator reserves up front.
  if (core.system == System::kLinux) command.memory_limit = options.memory_limit;
  return std::make_unique<HarnessRunner>(
      std::move(models), options, std::move(program), std::move(command),
      platform.bare_metal ? CostUnit::kInstructions : CostUnit::kEmulatedNanoseconds,
      std::move(trace));
}

}  // namespace ingot
