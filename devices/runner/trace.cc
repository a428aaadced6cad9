#include "devices/runner/trace.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "support/diagnostic.h"
#include "support/process.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

// The harness's marks: the end of a run, and of its first layer.
constexpr int64_t kRunEndMark = 1, kFirstLayerMark = 2;

// QEMU takes version 1 of its interface up to 8.2, and 2 since. Empty if neither can be had.
std::string BuildTracePlugin(const std::string& emulator) {
  const TempDir folder;
  const auto* source = &*std::ranges::find(HarnessFiles(), "trace_plugin.c", &EmbeddedFile::path);
  WriteFile(folder / source->path, source->text);
  for (const int version : {1, 2}) {
    try {
      RunTool({.argv = {FindToolchain("host").compiler, "-O2", "-shared", "-fPIC",
                        fmt::format("-DTRACE_INTERFACE={}", version), "trace_plugin.c", "-o",
                        "trace.so"},
               .directory = folder.path()});
      RunTool({.argv = {emulator, "-machine", "none", "-display", "none", "-plugin", "./trace.so"},
               .directory = folder.path()},
              {.timeout = std::chrono::minutes(1)});
      return ReadFile(folder / "trace.so");
    } catch (const Error&) {
      continue;
    }
  }
  return "";
}

const std::string& TracePlugin(const Core& core) {
  static const std::string kPlugin = BuildTracePlugin(core.emulator.command[0]);
  return kPlugin;
}

}  // namespace

bool CycleTrace::IsAvailable(const Core& core) {
  return core.isa == Isa::kArmM && core.timing != nullptr && !TracePlugin(core).empty();
}

CycleTrace::CycleTrace(const HarnessProgram& program, const Core& core, const Board* board)
    : file_(program.folder / "trace"),
      core_(*core.timing),
      flash_(board ? board->flash : FlashTiming()) {
  WriteFile(program.folder / "trace.so", TracePlugin(core));
  WriteFile(file_, "");
  std::vector<std::string> argv = {FindToolchain(core.name).Tool("objdump"), "-dtz",
                                   "-Mreg-names-std", program.path()};
  if (core.features.mve) argv.emplace_back("-marmv8.1-m.main");
  ReadListing(RunTool({.argv = std::move(argv)}));
}

// Instructions are "ADDRESS:", their halfwords, a mnemonic and operands, with tabs between them.
void CycleTrace::ReadListing(const std::string& listing) {
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    const uint64_t address = std::strtoull(line.c_str(), nullptr, 16);
    if (line.ends_with(" harness_heap_end")) marks_ = address;
    if (line.ends_with(" harness_flash_end")) flash_end_ = address;
    const size_t halfwords = line.find(":\t");
    const size_t mnemonic = line.find('\t', halfwords + 2);
    if (halfwords == std::string::npos || mnemonic == std::string::npos) continue;
    const size_t operands = std::min(line.find('\t', mnemonic + 1), line.size());
    code_[address] = {line.substr(mnemonic + 1, operands - mnemonic - 1), line.substr(operands),
                      line[halfwords + 7] == ' ' ? 2 : 4};
  }
}

std::vector<std::string> CycleTrace::EmulatorArguments() const {
  return {"-plugin",
          fmt::format("./trace.so,memory={}:{}:{}:{}:{}:{:d}", marks_, flash_end_,
                      flash_.wait_states > 0 ? flash_.line_bytes : 0, flash_.code_cache_bytes,
                      flash_.data_cache_bytes, flash_.shared_cache)};
}

void CycleTrace::Clear() const { std::filesystem::resize_file(file_, 0); }

int64_t CycleTrace::BlockCycles(uint64_t address, int64_t instructions, int64_t runs, int64_t to_2,
                                int64_t to_4) const {
  Pipeline pipeline(core_);
  Instruction last;
  int64_t cycles = 0;
  for (auto at = code_.find(address); instructions > 0 && at != code_.end(); --instructions, ++at) {
    last = Instruction::Parse(at->second.mnemonic, at->second.operands, at->second.bytes);
    cycles += pipeline.Issue(last);
  }
  const int64_t jumps = last.is_loop_end ? 0 : runs - (last.bytes == 2 ? to_2 : to_4);
  return runs * (cycles + instructions) + jumps * core_.refill;
}

void CycleTrace::Read(RunCost& cost) const {
  cost.layer_cycles.assign(cost.layers.size(), 0);
  std::istringstream trace(ReadFile(file_));
  int64_t cycles = 0;
  for (char kind = 0; trace >> kind;) {
    if (kind == 'b') {
      int64_t address = 0, instructions = 0, runs = 0, to_2 = 0, to_4 = 0;
      trace >> address >> instructions >> runs >> to_2 >> to_4;
      cycles += BlockCycles(address, instructions, runs, to_2, to_4);
      continue;
    }
    int64_t mark = kRunEndMark, misses = 0, transfers = 0;
    trace >> mark >> misses >> transfers;
    cycles += misses * flash_.wait_states + transfers * core_.unaligned_cycles;
    const int64_t layer = mark - kFirstLayerMark;
    if (layer >= 0 && layer < std::ssize(cost.layer_cycles)) cost.layer_cycles[layer] += cycles;
    cost.cycles += std::exchange(cycles, 0);
  }
}

}  // namespace ingot
