#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/loops/c_writer.h"
#include "codegen/loops/cycles.h"
#include "codegen/loops/emitter.h"

// Writing Thumb routines, and shipping them beside their twins in C.
namespace ingot::mcu {

using Register = std::string;
using Registers = std::vector<Register>;

inline Register R(int64_t number) { return number == 14 ? "lr" : Substitute("r$0", number); }
inline Register Q(int64_t number) { return Substitute("q$0", number); }
inline std::string Mem(const Register& base, int64_t offset = 0) {
  return fmt::format("[{}, #{}]", base, offset);
}
inline std::string List(const Registers& all) {
  return fmt::format("{{{}}}", fmt::join(all, ", "));
}

// The cycles of a routine that loops over items, such as tiles or columns.
struct RoutineCost {
  double once = 0, each = 0;

  double For(double items) const { return items > 0 ? once + items * each : 0; }
};

// Collects instructions in Arm's unified syntax, and how often each runs.
class Assembly {
 public:
  // `start` is a label, or a mnemonic with any first operands. Numbers become immediates.
  template <typename... Operands>
  void operator()(std::string_view start, const Operands&... operands) {
    std::string line(start);
    ((line += fmt::format("{} {}{}", line.find(' ') == std::string::npos ? "" : ",",
                          std::is_integral_v<Operands> ? "#" : "", operands)),
     ...);
    lines_.push_back({std::move(line), runs_});
  }
  // to = from + amount, for any amount. Keeps the flags.
  void Add(const Register& to, const Register& from, int64_t amount);

  // `label`, and then `body`, which ends with the branch back and runs `passes` times.
  void Loop(int label, double passes, const std::function<void()>& body);
  // The same for the routine's loop over items, of which a pass does `items`.
  void LoopOverItems(int label, double items, const std::function<void()>& body);

  bool empty() const { return lines_.empty(); }
  // The lines as C string literals.
  std::string Literals() const;
  // With the wait states for fetching its code, but not those for its data.
  RoutineCost Cost(const Target& target) const;

 private:
  struct Line {
    std::string text;
    RoutineCost runs;
  };
  struct Span {
    size_t begin, end;
    RoutineCost entries, passes;
  };
  void LoopWithRuns(int label, RoutineCost runs, const std::function<void()>& body);

  std::vector<Line> lines_;
  std::vector<Span> loops_;  // Inner ones first.
  RoutineCost runs_ = {.once = 1};
};

// A pointer in a register, which moves by itself when an access is beyond an instruction's reach.
// Offsets count from where it pointed at first.
class Cursor {
 public:
  // The immediate offsets that an instruction can hold.
  struct Reach {
    int64_t lowest, highest;
  };
  static constexpr Reach kScalarReach = {-255, 4095};
  static constexpr Reach kVectorReach = {-127, 127};

  Cursor(Assembly& a, Register pointer, Reach reach = kScalarReach, int64_t position = 0)
      : a_(a), pointer_(std::move(pointer)), reach_(reach), position_(position) {}

  const Register& pointer() const { return pointer_; }
  int64_t position() const { return position_; }

  // The memory operand for `offset`. Use it before the next call.
  std::string At(int64_t offset);
  void MoveTo(int64_t offset);

 private:
  Assembly& a_;
  Register pointer_;
  Reach reach_;
  int64_t position_;
};

// A static C function that returns nothing.
struct Routine {
  std::string_view stem;                // Its name is "ingot_", this, and a digest of its text.
  std::vector<std::string> parameters;  // Such as "int32_t count". Assembly takes at most four.
  std::string c_body;
  // If there are instructions, they take the place of `c_body` wherever the macro `guard` is true.
  // They are the whole function, so its speed does not depend on the compiler or its options.
  std::string_view guard;
  Assembly assembly;
};

// Adds the routine to the kernel's helpers, and gives its name. Equal routines get equal names, so
// layers share them.
std::string AddRoutine(const Routine& routine, KernelCode& code);

}  // namespace ingot::mcu
