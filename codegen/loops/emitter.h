#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/target/target.h"
#include "passes/ir/graph.h"
#include "passes/memory/kernel_needs.h"

// The seam between the compiler and the code for one kernel.
//
// A kernel computes a *group*: a small Graph with one output, made of an anchor and what fused into
// it. The group's inputs are the kernel's run-time operands. Every kernel is a C function
//
//   void kernel(void* const* arg, void* scratch, int32_t begin, int32_t end);
//
// where `arg` holds the group's inputs, then its output, then the blocks that Pack made. The work
// is cut into KernelCode::rows independent rows, and a call does rows [begin, end). Threads,
// row-by-row execution, the graph executor and the tuner are all drivers of that one convention.
// The sizes that vary, if any, lie before `arg`: see codegen/loops/sizes.h.
namespace ingot {

// Named integers, in a fixed order.
using Settings = std::map<std::string, int64_t>;

// A choice that changes a kernel's speed and size but not its results. This is all that the tuner
// knows about an emitter. Every combination of choices must give right code, or be refused by Emit
// with `does-not-fit`.
struct Knob {
  std::string name;
  std::vector<int64_t> choices;
  int64_t preferred = 0;  // One of `choices`.
};

enum class Goal : uint8_t { kSpeed, kSize, kRam };

// Everything that a kernel's C may depend on, and so its cache key.
struct KernelSpec {
  Graph graph;  // The group after EraseValues: no weights, scales or zero points.
  Target target;
  Goal goal = Goal::kSpeed;
  Settings facts;     // From Emitter::Examine.
  Settings schedule;  // One choice per knob.
};

// A C definition that kernels share. Kernels that use one name must give it one text.
struct Helper {
  std::string name;
  std::string text;
};

struct KernelCode {
  // The function's statements. They may use <math.h>, <stddef.h>, <stdint.h>, <string.h>,
  // `helpers`, and the sections of codegen/runtime, which are found by name.
  std::string body;
  std::vector<Helper> helpers;  // Each after those that it uses.
  int64_t rows = 1;
  int64_t scratch_bytes = 0;  // Per thread, with the target's alignment. Not kept between calls.
  // What inputs and output need beyond the size of their elements, up to the target's alignment.
  int alignment = 1;
  std::vector<InputUse> inputs;  // One per input of the group; missing ones have the defaults.
};

// Constant data in the order in which a kernel reads it. Made when it is written out.
struct PackedBlock {
  int64_t bytes = 0;  // What `make` gives, with any padding that the kernel reads.
  std::function<Bytes()> make;
  int alignment = 4;  // Up to the target's.
};

// Lowers the groups that it accepts. Stateless, and a pure function of its arguments.
class Emitter {
 public:
  virtual ~Emitter() = default;

  // A C identifier, such as "dsp_conv". Part of keys, symbols and tuning records.
  virtual std::string_view name() const = 0;

  // Whether it can lower `group`. Grouping asks first about an anchor alone (a convolution, matrix
  // product, pool, reduction or composite). If an emitter accepts that, grouping offers it the
  // anchor with the elementwise nodes and views that follow, most first, and then with the views
  // before it. What no emitter claims is decomposed and fused for the general lowering, and each of
  // those groups is offered once more. `group` has its values.
  virtual bool Accepts(const Graph& group, const Target& target) const = 0;

  // Whether its code keeps to the present sizes of a group that it accepts. If not, it is given
  // only groups that are right when computed at their bounds.
  virtual bool FollowsSizes(const Graph& /*group*/, const Target& /*target*/) const {
    return false;
  }

  // The coarse facts about values that faster code rests on, such as "every shift is to the right".
  virtual Settings Examine(const Graph& /*group*/, const Target& /*target*/) const { return {}; }

  // Only those that also hold when the layer is trained anew, as nearly as can be told: for code
  // whose weights are replaced in the field.
  virtual Settings ExamineForAnyTraining(const Graph& group, const Target& target) const {
    return Examine(group, target);
  }

  // `spec.schedule` is not yet set.
  virtual std::vector<Knob> Knobs(const KernelSpec& /*spec*/) const { return {}; }

  // The result is cached under `spec`.
  virtual KernelCode Emit(const KernelSpec& spec) const = 0;

  // An estimate for one call over all rows on a microcontroller, with its board's wait states. By
  // default, that of plain loops.
  virtual double Cycles(const KernelSpec& spec) const;

  // `group` has its values, and the same value ids as `spec.graph`. Both outlive the blocks.
  virtual std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& spec) const = 0;
};

// A block that is already made, and one that is a constant as it is.
PackedBlock BlockOf(std::string bytes, int alignment = 4);
PackedBlock BlockOf(const Constant& constant);

}  // namespace ingot
