#include "codegen/target/target.h"

#include <algorithm>

#include "codegen/target/target_list.h"
#include "codegen/target/tvm_target.h"
#include "support/boards.h"
#include "support/cores.h"
#include "support/diagnostic.h"
#include "support/spelling.h"

namespace ingot {
namespace {

[[noreturn]] void RefuseTarget(std::string message, std::string hint) {
  throw Error(
      {.code = code::kInvalidOption, .message = std::move(message), .hint = std::move(hint)});
}

std::vector<std::string> SplitAtPlus(std::string_view text) {
  std::vector<std::string> parts(1);
  for (const char c : text) c == '+' ? void(parts.emplace_back()) : parts.back().push_back(c);
  return parts;
}

constexpr std::string_view kEthosUs[] = {"ethos-u55-32",   "ethos-u55-64",  "ethos-u55-128",
                                         "ethos-u55-256",  "ethos-u65-256", "ethos-u65-512",
                                         "ethos-u85-128",  "ethos-u85-256", "ethos-u85-512",
                                         "ethos-u85-1024", "ethos-u85-2048"};

// Takes the feature that names one out of `parts`.
void AddEthosU(Target& target, std::vector<std::string>& parts) {
  const auto part =
      std::ranges::find_if(parts, [](const std::string& p) { return p.starts_with("ethos"); });
  if (part == parts.end() || target.isa != Isa::kArmM) return;
  if (std::ranges::count(kEthosUs, *part) == 0) {
    RefuseTarget(fmt::format("there is no NPU '{}'", *part),
                 fmt::format("use +{}", fmt::join(kEthosUs, ", +")));
  }
  target.npu = *part;
  target.name.append("+").append(target.npu);
  parts.erase(part);
}

std::vector<std::string> OptionNames(const Core& core) {
  std::vector<std::string> names;
  names.reserve(core.options.size());
  for (const CoreOption& option : core.options) names.emplace_back(option.name);
  return names;
}

[[noreturn]] void RefuseUnknownTarget(const std::string& name) {
  std::vector<std::string> known;
  for (const TargetInfo& each : ListTargets()) known.push_back(each.name);
  const std::string question = DidYouMean(name, known);
  RefuseTarget(fmt::format("there is no target '{}'", name),
               question + (question.empty() ? "" : " ") + "`ingot targets` lists them");
}

// `cpu` is the core as -mcpu spells it.
void ApplyFloatAbi(Target& target, const std::string& cpu, std::string_view abi) {
  if (abi.empty()) abi = target.fpu ? "hard" : target.mve ? "softfp" : "soft";
  if (abi != "hard" && abi != "softfp" && abi != "soft") {
    RefuseTarget(fmt::format("there is no float ABI '{}'", abi), "use hard, softfp or soft");
  }
  if (abi == "hard" && !target.fpu && !target.mve) {
    RefuseTarget(fmt::format("{} has no FPU for the hard-float ABI", target.name),
                 "use --float-abi soft");
  }
  // Helium shares the FPU's registers, which the soft ABI leaves alone.
  if (abi == "soft") target.fpu = target.mve = false;
  if (!target.fpu) target.cflags.clear();
  target.cflags.insert(target.cflags.begin(), {"-mcpu=" + cpu, fmt::format("-mfloat-abi={}", abi)});
}

}  // namespace

int Target::lanes() const { return vectors ? vectors->lanes : 1; }

std::string Target::tuned_name() const {
  return name.ends_with("+zen3") ? name.substr(0, name.rfind('+')) : name;
}

bool Target::Runs(const Target& code) const {
  if (!code.npu.empty() && npu != code.npu) return false;
  if (core != code.core || fpu < code.fpu || dsp < code.dsp || mve < code.mve) return false;
  // Each option that brings flags of its own includes those before it.
  const auto level = [&](const Target& target) {
    const std::vector<std::string> parts = SplitAtPlus(target.name);
    const CoreOption* last = nullptr;
    for (const CoreOption& option : row->options) {
      if (!option.cflags.empty() && std::ranges::count(parts, option.name) > 0) last = &option;
    }
    return last ? last - row->options.data() : -1;
  };
  return level(*this) >= level(code);
}

Target ParseTarget(std::string_view text, std::string_view float_abi) {
  if (const auto translated = TranslateTvmTarget(text)) return ParseTarget(*translated, float_abi);
  if (const std::vector<Target> list = ParseTargetList(text); !list.empty())
    return ParseTarget(list[0].name, float_abi);
  std::vector<std::string> parts = SplitAtPlus(text);
  if (const Board* board = FindBoard(text)) {
    Target target =
        ParseTarget(std::string(board->target).append(text.substr(board->name.size())), float_abi);
    target.board = board;
    target.ram_bytes = board->ram_kib * 1024;
    target.flash_bytes = board->flash_kib * 1024;
    return target;
  }
  const Core* core = FindCore(text);
  if (!core) RefuseUnknownTarget(parts[0]);
  std::string cpu(core->mcpu.empty() ? core->name : core->mcpu);
  Target target{core->features, parts[0],     parts[0],      core,
                core->isa,      core->system, core->vectors, core->cflags};
  for (const CoreOption& option : core->options) {
    if (std::erase(parts, option.name) == 0) continue;
    target.name.append("+").append(option.name);
    if (!option.cflags.empty()) target.cflags = option.cflags;
    if (option.vectors) target.vectors = option.vectors;
    if (option.adds) target.*option.adds = true;
    if (!option.removes) continue;
    target.*option.removes = false;
    cpu.append("+").append(option.name);
  }
  AddEthosU(target, parts);
  if (parts.size() > 1) {
    RefuseTarget(fmt::format("{} has no feature '{}'", target.core, parts[1]),
                 core->options.empty()
                     ? "it takes none"
                     : fmt::format("it takes +{}", fmt::join(OptionNames(*core), ", +")));
  }
  if (target.isa == Isa::kArmM) {
    ApplyFloatAbi(target, cpu, float_abi);
  } else if (!float_abi.empty()) {
    RefuseTarget(fmt::format("{} has only one float ABI", target.name), "leave out --float-abi");
  }
  return target;
}

std::vector<TargetInfo> ListTargets() {
  std::vector<TargetInfo> rows;
  for (const Core& core : Cores()) {
    rows.push_back({std::string(core.name), std::string(core.description), "", OptionNames(core)});
  }
  for (const Board& board : KnownBoards()) {
    rows.push_back({.name = std::string(board.name),
                    .description = std::string(board.description),
                    .core = std::string(board.target),
                    .ram_bytes = board.ram_kib * 1024,
                    .flash_bytes = board.flash_kib * 1024});
  }
  return rows;
}

}  // namespace ingot
