#include <algorithm>
#include <utility>

#include "devices/runner/devices.h"
#include "devices/runner/harness_runner.h"
#include "support/diagnostic.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

struct QemuMachine {
  std::string_view core;
  std::string_view name;
  uint32_t boot;  // Where the core starts, or finds its vector table.
  uint32_t memory;
  int memory_mebibytes;
  uint32_t counter = 0;  // The MPS boards' FPGA I/O block, and its frequency.
  int counter_megahertz = 0;
};

// QEMU has no board with a Cortex-M0+ and much memory. An M3 runs its code, and is told to fault on
// unaligned access as the M0+ does.
constexpr QemuMachine kQemuMachines[] = {
    {"cortex-m0plus", "mps2-an385", 0x00000000, 0x21000000, 16, 0x40028000, 25},
    {"cortex-m3", "mps2-an385", 0x00000000, 0x21000000, 16, 0x40028000, 25},
    {"cortex-m4", "mps2-an386", 0x00000000, 0x21000000, 16, 0x40028000, 25},
    {"cortex-m7", "mps2-an500", 0x00000000, 0x60000000, 16, 0x40028000, 25},
    {"cortex-m33", "mps2-an521", 0x10000000, 0x80000000, 16, 0x40302000, 20},
    {"cortex-m55", "mps3-an547", 0x00000000, 0x60000000, 256, 0x49302000, 20},
    {"rv32imac", "virt", 0x80000000, 0x80001000, 120},
    {"rv32imc", "virt", 0x80000000, 0x80001000, 120},
};

// Each instruction takes 2^7 ns of virtual time: over two ticks of the counter, so that rounding
// ticks to instructions is exact.
constexpr int kIcountShift = 7;

void RequireEmulator(std::string_view program, std::string_view package) {
  if (FindProgram(program)) return;
  throw Error(Diagnostic{.code = code::kToolFailed,
                         .message = fmt::format("cannot find the emulator '{}'", program),
                         .hint = fmt::format("on Debian: apt install {}", package)});
}

HarnessPlatform BareMetalPlatform(const QemuMachine& machine) {
  return {
      .core = std::string(machine.core),
      .source = machine.counter != 0 ? "cortex_m.c" : "riscv.c",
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

Command SystemEmulator(const QemuMachine& machine) {
  Command command{.side_channel = true};
  if (machine.counter != 0) {
    RequireEmulator("qemu-system-arm", "qemu-system-arm");
    command.argv = {"qemu-system-arm"};
  } else {
    RequireEmulator("qemu-system-riscv32", "qemu-system-misc");
    command.argv = {"qemu-system-riscv32", "-bios", "none", "-cpu", "rv32,f=false,d=false"};
  }
  if (machine.name == "mps2-an521") {  // Its first core has neither extension unless asked.
    command.argv.insert(command.argv.end(),
                        {"-global", "sse-200.CPU0_FPU=on", "-global", "sse-200.CPU0_DSP=on"});
  }
  command.argv.insert(
      command.argv.end(),
      {"-machine", std::string(machine.name), "-nodefaults", "-display", "none", "-accel",
       "tcg,tb-size=64", "-icount", fmt::format("shift={},sleep=off", kIcountShift),
       "-semihosting-config", "enable=on,target=native", "-kernel", "harness"});
  return command;
}

const QemuMachine& MachineFor(const CompiledModel& model) {
  const auto* machine = std::find_if(std::begin(kQemuMachines), std::end(kQemuMachines),
                                     [&](const QemuMachine& m) { return m.core == model.core; });
  if (machine == std::end(kQemuMachines)) {
    throw Error(Diagnostic{
        .code = code::kInvalidOption,
        .message = fmt::format("the device 'qemu' has no machine for the target {}", model.target),
        .hint = "choose a Cortex-M, RISC-V or AArch64 target with -t, or use --device host"});
  }
  if (model.weight_bytes + model.arena_bytes > int64_t{machine->memory_mebibytes} << 20) {
    throw Error(
        Diagnostic{.code = code::kDoesNotFit,
                   .message = fmt::format("the model needs {} bytes, and QEMU's {} has {} MiB",
                                          model.weight_bytes + model.arena_bytes, machine->name,
                                          machine->memory_mebibytes),
                   .hint = "--device host runs the same sources as portable C"});
  }
  return *machine;
}

}  // namespace

std::vector<std::string> EmulatedTargets() {
  std::vector<std::string> targets;
  const auto add_if_installed = [&](std::string_view target, std::string_view emulator) {
    try {
      FindToolchain(target);
      if (FindProgram(emulator)) targets.emplace_back(target);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has no compiler.
    }
  };
  for (const QemuMachine& machine : kQemuMachines) {
    add_if_installed(machine.core,
                     machine.counter != 0 ? "qemu-system-arm" : "qemu-system-riscv32");
  }
  add_if_installed("aarch64+dotprod", "qemu-aarch64");
  return targets;
}

std::unique_ptr<Runner> LoadOnQemu(std::vector<CompiledModel> models,
                                   const RunnerOptions& options) {
  Command command;
  HarnessPlatform platform;
  if (models[0].core == "aarch64") {
    RequireEmulator("qemu-aarch64", "qemu-user");
    command.argv = {"qemu-aarch64", "-cpu", "max", "harness"};
    platform = {.core = "aarch64", .source = "posix.c", .link_flags = {"-static"}};
  } else {
    const QemuMachine& machine = MachineFor(models[0]);
    command = SystemEmulator(machine);
    platform = BareMetalPlatform(machine);
  }
  HarnessProgram program = BuildHarness(models, platform, options);
  command.directory = program.folder.path();
  // A bare-metal guest is held to its machine's memory, which QEMU reserves up front.
  if (!platform.bare_metal) command.memory_limit = options.memory_limit;
  return std::make_unique<HarnessRunner>(
      std::move(models), options, std::move(program), std::move(command),
      platform.bare_metal ? CostUnit::kInstructions : CostUnit::kEmulatedNanoseconds);
}

}  // namespace ingot
