#include "codegen/kernels/mcu/assembly.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "support/cores.h"
#include "support/digest.h"
#include "support/timing.h"

namespace ingot::mcu {
namespace {

constexpr std::string_view kNameSlot = "@NAME@";

std::string AssemblyDefinition(const Routine& routine) {
  return fmt::format("INGOT_ASSEMBLY({}, ({}),\n{});\n", kNameSlot,
                     fmt::join(routine.parameters, ", "), routine.assembly.Literals());
}

}  // namespace

void Assembly::Add(const Register& to, const Register& from, int64_t amount) {
  const std::string operation = amount < 0 ? "sub" : "add";
  uint64_t rest = std::abs(amount);
  const Register* source = &from;
  // An instruction holds twelve low bits, or any eight adjacent ones.
  for (; rest > 4095; source = &to) {
    const uint64_t part = rest & (uint64_t{255} << (std::bit_width(rest) - 8));
    (*this)(operation, to, *source, part);
    rest -= part;
  }
  if (rest != 0) {
    (*this)(operation + "w", to, *source, rest);
  } else if (*source != to) {
    (*this)("mov", to, *source);
  }
}

void Assembly::Loop(int label, double passes, const std::function<void()>& body) {
  LoopWithRuns(label, {runs_.once * passes, runs_.each * passes}, body);
}

void Assembly::LoopOverItems(int label, double items, const std::function<void()>& body) {
  LoopWithRuns(label, {.each = 1 / items}, body);
}

void Assembly::LoopWithRuns(int label, RoutineCost runs, const std::function<void()>& body) {
  const size_t begin = lines_.size();
  const RoutineCost entries = std::exchange(runs_, runs);
  (*this)(Substitute("$0:", label));
  body();
  loops_.push_back({begin, lines_.size(), entries, runs});
  runs_ = entries;
}

std::string Assembly::Literals() const {
  std::string text;
  for (const Line& line : lines_)
    text += fmt::format("  \"{}{}\\n\"\n", line.text.ends_with(':') ? "" : "  ", line.text);
  return text;
}

RoutineCost Assembly::Cost(const Target& target) const {
  const CoreTiming& core = *target.row->timing;
  RoutineCost cost = {.once = 1.0 + 2 * core.refill};  // The call and the return.
  const auto count = [&](const RoutineCost& runs, double cycles) {
    cost = {cost.once + runs.once * cycles, cost.each + runs.each * cycles};
  };
  Pipeline pipeline(core);
  std::vector<double> offsets = {0};
  for (const Line& line : lines_) {
    const std::string_view text = line.text;
    const size_t space = std::min(text.find(' '), text.size());
    offsets.push_back(offsets.back());
    if (text.ends_with(':')) continue;
    const Instruction instruction = Instruction::Parse(text.substr(0, space), text.substr(space));
    count(line.runs, pipeline.Issue(instruction));
    offsets.back() += instruction.bytes;
  }
  for (const Span& loop : loops_) {
    const RoutineCost again = {loop.passes.once - loop.entries.once,
                               loop.passes.each - loop.entries.each};
    if (!lines_[loop.end - 1].text.starts_with("le ")) count(again, core.refill);
    const double bytes = offsets[loop.end] - offsets[loop.begin];
    count(again, CodeStalls(bytes, 2, target) - CodeStalls(bytes, 1, target));
  }
  // Between two calls, the driver and the gather push a long routine out of a small cache.
  constexpr double kDriverBytes = 500;
  const double bytes = offsets.back() + kDriverBytes;
  cost.once += CodeStalls(bytes, 2, target) - CodeStalls(bytes, 1, target);
  return cost;
}

std::string Cursor::At(int64_t offset) {
  const int64_t distance = offset - position_;
  if (distance < reach_.lowest || distance > reach_.highest) {
    // Accesses mostly go on in the same direction, so leave the most room there. The pointer stays
    // a multiple of four from the access, and so keeps its alignment.
    MoveTo(distance > 0 ? offset - reach_.lowest / 4 * 4 : offset);
  }
  return Mem(pointer_, offset - position_);
}

void Cursor::MoveTo(int64_t offset) {
  a_.Add(pointer_, pointer_, offset - position_);
  position_ = offset;
}

std::string AddRoutine(const Routine& routine, KernelCode& code) {
  std::string text = fmt::format("static void {}({}) {{\n{}}}\n", kNameSlot,
                                 fmt::join(routine.parameters, ", "), routine.c_body);
  if (!routine.assembly.empty()) {
    text = fmt::format("#if {}\n{}#else\n{}#endif\n", routine.guard, AssemblyDefinition(routine),
                       text);
  }
  std::string name = fmt::format("ingot_{}_{}", routine.stem, Digest::Of(text).Hex().substr(0, 12));
  for (size_t at = text.find(kNameSlot); at != std::string::npos; at = text.find(kNameSlot, at)) {
    text.replace(at, kNameSlot.size(), name);
  }
  if (std::none_of(code.helpers.begin(), code.helpers.end(),
                   [&](const Helper& helper) { return helper.name == name; })) {
    code.helpers.push_back({name, std::move(text)});
  }
  return name;
}

}  // namespace ingot::mcu
