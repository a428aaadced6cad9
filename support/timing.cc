#include "support/timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>
#include <vector>

namespace ingot {
namespace {

using Mnemonics = std::initializer_list<std::string_view>;

// Mnemonics are matched by their start, since flags, conditions and types follow.
bool IsOneOfMnemonics(std::string_view mnemonic, Mnemonics stems) {
  return std::ranges::any_of(stems, [&](auto stem) { return mnemonic.starts_with(stem); });
}

uint64_t RegisterBits(std::string_view name) {
  if (name == "sp" || name == "lr" || name == "pc")
    return 1 << (name == "sp" ? 13 : name == "lr" ? 14 : 15);
  int number = 0;
  const char* end = name.data() + name.size();
  if (name.size() < 2 || std::from_chars(name.data() + 1, end, number).ptr != end) return 0;
  if (name[0] == 'r') return number < 16 ? uint64_t{1} << number : 0;
  const int width = name[0] == 's' ? 1 : name[0] == 'd' ? 2 : name[0] == 'q' ? 4 : 0;
  return number * width < 32 ? ((uint64_t{1} << width) - 1) << (16 + number * width) : 0;
}

struct NamedRegisters {
  std::vector<uint64_t> plain;  // Outside brackets and braces, in order.
  uint64_t address = 0, list = 0;
  bool has_vector = false;

  explicit NamedRegisters(std::string_view text) {
    char within = 0;
    for (size_t at = 0;
         at < text.size() && text[at] != '<' && text[at] != '@' && text[at] != ';';) {
      const size_t end = std::min(text.find_first_of(" ,[]{}!-#<@;\t", at), text.size());
      if (end == at) {
        const char c = text[at++];
        if (c == '[' || c == '{' || c == ']' || c == '}') within = c;
        continue;
      }
      const uint64_t bits =
          at > 0 && text[at - 1] == '#' ? 0 : RegisterBits(text.substr(at, end - at));
      has_vector = has_vector || (bits != 0 && text[at] == 'q');
      if (within == '[') {
        address |= bits;
      } else if (within == '{') {
        list |= text[at - 1] == '-' ? 2 * std::bit_floor(bits) - std::bit_floor(list) : bits;
      } else if (bits != 0) {
        plain.push_back(bits);
      }
      at = end;
    }
  }
};

InstructionKind KindOfMnemonic(std::string_view m, bool has_vector) {
  using enum InstructionKind;
  const auto is = [&](Mnemonics stems) { return IsOneOfMnemonics(m, stems); };
  if (has_vector) {
    if (is({"vld", "vst"})) return kVectorTransfer;
    const bool multiplies = is({"vmul", "vml", "vqd", "vqrd", "vrmul", "vrml", "vaddv"});
    return multiplies || m.find(".f") != std::string_view::npos ? kVectorMultiply : kVectorAlu;
  }
  if (is({"ldm", "stm", "push", "pop", "ldrd", "strd", "vldm", "vstm", "vpush", "vpop"}))
    return kTransferMany;
  if (is({"ldr", "vldr", "tbb", "tbh"})) return kLoad;
  if (is({"str", "vstr"})) return kStore;
  if (is({"vdiv", "vsqrt"})) return kFloatDivide;
  if (is({"vfm", "vfnm", "vml", "vnml"})) return kFloatMultiplyAdd;
  if (is({"v"})) return kFloat;
  if (is({"sdiv", "udiv"})) return kDivide;
  if (is({"smull", "umull", "smlal", "umlal", "umaal"})) return kLongMultiply;
  if (is({"mla", "mls", "smla", "smls", "smmla", "smmls"})) return kMultiplyAdd;
  if (is({"mul", "smu", "smmul"})) return kMultiply;
  if (is({"sxtb16", "uxtb16", "sxta", "uxta", "sadd", "ssub", "uadd", "usub", "qadd", "qsub", "pkh",
          "ssat", "usat", "sel"})) {
    return kPacked;
  }
  if (is({"it"})) return kIfThen;
  return is({"b", "cb", "le"}) && !is({"bic", "bf"}) ? kBranch : kAlu;
}

// Kinds that compete for one unit have one answer.
InstructionKind UnitOfKind(InstructionKind kind) {
  using enum InstructionKind;
  if (kind == kMultiplyAdd || kind == kLongMultiply) return kMultiply;
  return kind == kFloatMultiplyAdd ? kFloat : kind;
}

}  // namespace

// clang-format off
// ALU, packed, multiply, multiply-add, long multiply, divide, load, store, several words, branch,
// IT, float, float multiply-add, float divide, and the three kinds of vector.
const CoreTiming kCortexM0Timing = {
    .costs = {{{1}, {1}, {1}, {1}, {1}, {1}, {2}, {2}, {1}, {1}}}, .refill = 1};
const CoreTiming kCortexM3Timing = {
    .costs = {{{1}, {1}, {1}, {2}, {5}, {7}, {2}, {1}, {1}, {1}}},
    .overlaps_loads = true, .unaligned_cycles = 1};
const CoreTiming kCortexM4Timing = {
    .costs = {{{1}, {1}, {1}, {1}, {1}, {7}, {2}, {1}, {1}, {1}, {1}, {1}, {3}, {14}}},
    .overlaps_loads = true, .unaligned_cycles = 1};
const CoreTiming kCortexM7Timing = {
    .costs = {{{1}, {1, 2}, {1, 2}, {1, 2}, {1, 2}, {7}, {1, 2}, {1}, {0, 2}, {1}, {1}, {1, 3},
               {1, 6}, {16}}},
    .refill = 0, .dual_issue = true, .wide_bus = true, .unaligned_cycles = 1};
const CoreTiming kCortexM55Timing = {
    .costs = {{{1}, {1, 2}, {1, 2}, {1, 2}, {1, 2}, {7}, {1, 2}, {1}, {0, 2}, {1}, {1}, {1, 2},
               {1, 4}, {16}, {2, 1}, {2, 1}, {2, 2}}},
    .wide_bus = true, .unaligned_cycles = 1};
const CoreTiming kCortexM85Timing = {
    .costs = {{{1}, {1, 2}, {1, 2}, {1, 2}, {1, 2}, {7}, {1, 2}, {1}, {0, 2}, {1}, {1}, {1, 3},
               {1, 5}, {16}, {2, 1}, {2, 1}, {2, 2}}},
    .refill = 0, .dual_issue = true, .wide_bus = true, .unaligned_cycles = 1};
// No multiply adds, and a long one is two instructions.
const CoreTiming kSmallRiscvTiming = {
    .costs = {{{1}, {1}, {1}, {2}, {2}, {17}, {1, 2}, {1}, {0}, {1}}}};
// Loads have a delay of one cycle, and floats of three. No multiply adds but MAC16's.
const CoreTiming kXtensaTiming = {
    .costs = {{{1}, {1}, {1, 2}, {2}, {2}, {13}, {1, 2}, {1}, {0}, {1}, {0}, {1, 4}, {1, 4}, {30}}}};
// clang-format on

Instruction Instruction::Parse(std::string_view mnemonic, std::string_view operands, int bytes) {
  using enum InstructionKind;
  const NamedRegisters named(operands);
  const auto is = [&](Mnemonics stems) { return IsOneOfMnemonics(mnemonic, stems); };
  Instruction made = {.kind = KindOfMnemonic(mnemonic, named.has_vector),
                      .reads = named.address,
                      .is_loop_end = is({"le"})};
  const bool stores = is({"st", "vst", "push", "vpush"});
  const bool is_pair = made.kind == kLongMultiply || is({"ldrd"});
  size_t results = is_pair ? 2 : 1;
  if (stores || named.list != 0 || made.kind == kBranch || is({"cm", "tst", "teq", "vcmp"}))
    results = 0;
  uint64_t all = named.address | named.list;
  for (size_t i = 0; i < named.plain.size(); ++i) {
    all |= named.plain[i];
    if (i < results) {
      made.writes |= named.plain[i];
    } else if (made.kind != kMultiplyAdd || i < 3) {
      made.reads |= named.plain[i];
    }
  }
  (stores ? made.reads : made.writes) |= named.list;

  const bool is_float = mnemonic.starts_with('v');
  if (made.kind == kLoad || made.kind == kStore) {
    if (std::popcount(all >> 16) == 2) made.kind = kTransferMany;
    made.is_slow_store = stores && (is_float || std::popcount(named.address) > 1);
    if (made.kind == kLoad || made.is_slow_store) made.address = named.address;
  }
  if (made.kind == kTransferMany) made.words = named.list != 0 ? std::popcount(named.list) : 2;
  const bool is_narrow =
      made.kind == kBranch || made.kind == kIfThen ||
      ((all & ~uint64_t{0x20ff}) == 0 && !is_float && made.kind != kPacked &&
       made.kind != kMultiplyAdd && (mnemonic.ends_with('s') || named.list != 0));
  made.bytes = bytes != 0 ? bytes : is_narrow ? 2 : 4;
  return made;
}

std::string FormatCycles(int64_t cycles, int megahertz) {
  std::string text = fmt::format("{} cycles", fmt::group_digits(cycles));
  if (megahertz == 0) return text;
  return fmt::format("{:.2f} ms ({})", static_cast<double>(cycles) / megahertz / 1e3, text);
}

int Pipeline::Issue(const Instruction& instruction) {
  const int cycles = core_.wide_bus ? IssueToUnits(instruction) : IssueOnBus(instruction);
  previous_ = instruction;
  return cycles;
}

// The small cores finish each instruction before the next, but for the cycles that the bus hides.
int Pipeline::IssueOnBus(const Instruction& instruction) const {
  using enum InstructionKind;
  const int cycles = core_[instruction.kind].cycles;
  if (instruction.kind == kTransferMany) return cycles + instruction.words;
  if (!core_.overlaps_loads) return cycles;
  if (instruction.kind == kIfThen) return previous_.bytes == 2 ? 0 : 1;
  const bool overlaps = previous_.kind == kLoad && instruction.address != 0 &&
                        (instruction.address & previous_.writes) == 0;
  return cycles + instruction.is_slow_store - overlaps;
}

// The large ones start an instruction once its operands and its unit are ready. A vector holds its
// unit for two cycles of two beats, in the second of which another may start.
int Pipeline::IssueToUnits(const Instruction& instruction) {
  using enum InstructionKind;
  if (instruction.is_loop_end) return 0;
  const CoreTiming::Cost cost = core_[instruction.kind];
  const int held = instruction.kind == kTransferMany ? (instruction.words + 1) / 2 : cost.cycles;
  const bool is_vector = instruction.kind >= kVectorTransfer;
  const bool has_two_units = instruction.kind == kAlu || instruction.kind == kLoad;
  int64_t& unit_free = unit_free_[static_cast<int>(UnitOfKind(instruction.kind))];
  const bool may_pair = pairs_ && !(is_vector && previous_.kind >= kVectorTransfer);
  int64_t start = std::max(may_pair ? now_ : next_, has_two_units ? 0 : unit_free);
  for (uint64_t rest = instruction.reads; rest != 0; rest &= rest - 1)
    start = std::max(start, ready_[std::countr_zero(rest)]);
  const int latency = is_vector ? cost.latency : std::max<int>(cost.latency, held);
  for (uint64_t rest = instruction.writes; rest != 0; rest &= rest - 1)
    ready_[std::countr_zero(rest)] = start + latency;
  unit_free = start + held;
  const int blocks = is_vector ? 1 : held;
  pairs_ = core_.dual_issue && start > now_ && blocks == 1 && instruction.kind != kTransferMany;
  now_ = start;
  const int64_t before = std::exchange(next_, std::max(next_, start + blocks));
  return static_cast<int>(next_ - before);
}

}  // namespace ingot
