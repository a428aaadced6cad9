#include "codegen/kernels/mcu/assembly.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "support/digest.h"

namespace ingot::mcu {
namespace {

constexpr std::string_view kNameSlot = "@NAME@";

std::string AssemblyDefinition(const Routine& routine) {
  std::string text =
      fmt::format("INGOT_ASSEMBLY({}, ({}),\n", kNameSlot, fmt::join(routine.parameters, ", "));
  for (const std::string& line : routine.assembly.lines())
    text += fmt::format("  \"{}{}\\n\"\n", line.ends_with(':') ? "" : "  ", line);
  return text + ");\n";
}

}  // namespace

void Assembly::Add(const Register& to, const Register& from, int64_t amount) {
  const std::string_view operation = amount < 0 ? "sub" : "add";
  uint64_t rest = std::abs(amount);
  const Register* source = &from;
  // An instruction holds twelve low bits, or any eight adjacent ones.
  for (; rest > 4095; source = &to) {
    const uint64_t part = rest & (uint64_t{255} << (std::bit_width(rest) - 8));
    (*this)("$0 $1, $2, #$3", operation, to, *source, part);
    rest -= part;
  }
  if (rest != 0) {
    (*this)("$0w $1, $2, #$3", operation, to, *source, rest);
  } else if (*source != to) {
    (*this)("mov $0, $1", to, *source);
  }
}

std::string Cursor::At(int64_t offset) {
  const int64_t distance = offset - position_;
  if (distance < reach_.lowest || distance > reach_.highest) {
    // Accesses mostly go on in the same direction, so leave the most room there. The pointer stays
    // a multiple of four from the access, and so keeps its alignment.
    MoveTo(distance > 0 ? offset - reach_.lowest / 4 * 4 : offset);
  }
  return Substitute("[$0, #$1]", pointer_, offset - position_);
}

void Cursor::MoveTo(int64_t offset) {
  a_.Add(pointer_, pointer_, offset - position_);
  position_ = offset;
}

std::string AddRoutine(const Routine& routine, KernelCode& code) {
  std::string text = fmt::format("static void {}({}) {{\n{}}}\n", kNameSlot,
                                 fmt::join(routine.parameters, ", "), routine.c_body);
  if (!routine.assembly.lines().empty()) {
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
