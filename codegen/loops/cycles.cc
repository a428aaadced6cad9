#include "codegen/loops/cycles.h"

#include <algorithm>

#include "support/boards.h"
#include "support/cores.h"
#include "support/timing.h"

namespace ingot {
namespace {

// A cache that drops the oldest line keeps nothing of a sweep that is longer than it.
double SweepStalls(double bytes, double passes, double cache_bytes, const FlashTiming& flash) {
  if (flash.wait_states == 0) return 0;
  const double misses = bytes > cache_bytes ? passes : std::min(passes, 1.0);
  return misses * bytes / flash.line_bytes * flash.wait_states;
}

// As newlib computes them.
Operations FloatFunctionWork(Fn fn) {
  switch (fn) {
    case Fn::kNeg:
    case Fn::kAbs:
      return {.alu = 1};
    case Fn::kAdd:
    case Fn::kSub:
    case Fn::kMul:
      return {.floats = 1};
    case Fn::kDiv:
      return {.float_divides = 1};
    case Fn::kSqrt:
      return {.alu = 3, .float_divides = 1};
    case Fn::kSelect:
      return {.alu = 2};
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRoundEven:
    case Fn::kRoundAway:
      return {.alu = 16, .jumps = 3};
    case Fn::kPow:
    case Fn::kTanh:
    case Fn::kErf:
      return {.alu = 60, .loads = 14, .jumps = 10, .floats = 22, .float_divides = 2};
    default:
      if (InfoOf(fn).domain == FnDomain::kAny) return {.alu = 2.5, .floats = 1};
      return {.alu = 40,
              .loads = 12,
              .jumps = 8,
              .floats = 12,
              .float_multiply_adds = 5,
              .float_divides = 1};
  }
}

Operations IntegerFunctionWork(Fn fn, DType type) {
  const double words = SizeOf(type) > 4 ? 2 : 1;
  switch (fn) {
    case Fn::kMul:
      return {.multiply_adds = 2 * words - 2, .long_multiplies = 1};
    case Fn::kDiv:
    case Fn::kRem:
      return {.alu = words > 1 ? 60.0 : 2.0, .divides = words};
    case Fn::kMulHigh:
      return {.alu = 3, .long_multiplies = 1};
    case Fn::kRoundingShiftRight:
    case Fn::kSaturatingShiftLeft:
      return {.alu = 4};
    case Fn::kShiftLeft:
    case Fn::kShiftRight:
      return {.alu = 4 * words - 3};
    default:
      return {.alu = (InfoOf(fn).domain == FnDomain::kAny ? 2 : 1) * words};
  }
}

class LoopEstimate {
 public:
  LoopEstimate(const Graph& group, const Target& target, TunedAnchor anchor)
      : group_(group), target_(target), anchor_(anchor), computed_(group.values.size()) {
    Count(1, {.alu = 12, .loads = 8, .stores = 6, .jumps = 2});
    const auto keeps_runs = [](const Node& node) {
      return IsAnyOf<op::Reshape, op::Slice, op::Broadcast, op::Concat, op::Pad, op::Gather>(
          node.op);
    };
    const TensorType& out = group.type(group.outputs[0]);
    if (std::ranges::all_of(group.nodes, keeps_runs)) {
      // Whole words move wherever rows are made of them.
      const bool by_words = !out.shape.empty() && out.shape.back() * SizeOf(out.dtype) % 4 == 0;
      Count(by_words ? static_cast<double>(out.bytes()) / 4 : Elements(group.outputs[0]),
            {.alu = 0.7, .loads = 1, .stores = 1, .jumps = 0.5});
      return;
    }
    for (const Node& node : group.nodes) Add(node);
    // A scatter mostly works in place.
    const bool scatters = !group.nodes.empty() && group.nodes.back().as<op::Scatter>();
    Count(scatters ? Steps(group.nodes.back()) : Elements(group.outputs[0]),
          {.alu = 1, .stores = 1, .jumps = 1});
  }

  double cycles() const { return cycles_; }

 private:
  double Elements(ValueId id) const { return static_cast<double>(group_.type(id).elements()); }
  void Count(double times, const Operations& work) { cycles_ += times * CyclesOf(work, target_); }

  // How often the node's innermost statement runs.
  double Steps(const Node& node) const {
    if (const int64_t macs = CountMacs(group_, node)) return static_cast<double>(macs);
    if (node.as<op::Scatter>()) return Elements(node.operands[2]);
    if (IsAnyOf<op::Reduce, op::TopK>(node.op)) return Elements(node.operands[0]);
    const double outputs = Elements(node.results[0]);
    const auto* pool = node.as<op::Pool>();
    return pool ? outputs * static_cast<double>(Product(pool->window.size)) : outputs;
  }

  void Add(const Node& node) {
    const double steps = Steps(node);
    // A view only changes the index with which its reader loads.
    const bool forwards =
        IsView(node.op) && (node.operands.empty() || !computed_[node.operands[0]]);
    computed_[node.results[0]] = !forwards || node.operands.empty();
    if (IsView(node.op)) return Count(node.as<op::Reshape>() ? 0 : steps, {.alu = 0.2});
    const bool is_tuned =
        anchor_.step_cycles > 0 && IsAnyOf<op::Conv, op::MatMul, op::Pool>(node.op);
    const double share = is_tuned                ? 0
                         : node.as<op::Concat>() ? 1.0 / static_cast<double>(node.operands.size())
                                                 : 1;
    for (const ValueId id : node.operands) {
      if (computed_[id] || Elements(id) == 1) continue;
      Count(steps * share, {.loads = 1});
      if (group_.values[id].constant) {
        cycles_ +=
            ConstantStalls(static_cast<double>(group_.type(id).bytes()),
                           steps / Elements(id) / (is_tuned ? anchor_.weight_uses : 1), target_);
      }
    }
    cycles_ += steps * (is_tuned ? anchor_.step_cycles : CyclesOf(StepWork(node), target_));
  }

  Operations StepWork(const Node& node) const {
    const DType type = group_.type(node.operands.back()).dtype;
    const double is_float = IsFloat(type) ? 1 : 0;
    if (const auto* map = node.as<op::Map>())
      return IsFloat(type) ? FloatFunctionWork(map->fn) : IntegerFunctionWork(map->fn, type);
    if (const auto* cast = node.as<op::Cast>()) {
      if (IsFloat(type) == IsFloat(cast->to)) return {};
      return {.alu = 1 + 4 * is_float, .floats = 1 + is_float};
    }
    if (CountMacs(group_, node) > 0)
      return {.alu = 2, .multiply_adds = 1 - is_float, .jumps = 1, .float_multiply_adds = is_float};
    if (IsAnyOf<op::Reduce, op::Pool, op::Scan, op::TopK>(node.op))
      return {.alu = 1.5 - is_float / 2, .jumps = 1, .floats = is_float};
    // Movement, or a composite that its emitter says nothing of.
    return {.alu = IsComposite(node.op) ? 12.0 : 1.0};
  }

  const Graph& group_;
  const Target& target_;
  TunedAnchor anchor_;
  std::vector<bool> computed_;  // By value: whether it is in a register when it is read.
  double cycles_ = 0;
};

}  // namespace

double CyclesOf(const Operations& operations, const Target& target) {
  using enum InstructionKind;
  const CoreTiming& core = target.row->timing ? *target.row->timing : kCortexM4Timing;
  Operations o = operations;
  if (!target.fpu) {
    const double calls = o.floats + 2 * o.float_multiply_adds + 3 * o.float_divides;
    o.alu += calls * (target.thumb2 ? 32 : 75);
    o.jumps += calls * 4;
    o.floats = o.float_multiply_adds = o.float_divides = 0;
  }
  // Armv6-M has eight registers to work in, and of the multiplies only the short one.
  if (target.isa == Isa::kArmM && !target.thumb2)
    o.alu = 1.4 * o.alu + 2 * o.multiply_adds + 20 * o.long_multiplies + 60 * o.divides;
  // Xtensa has 14 registers to work in, and its loads neither extend a byte's sign nor reach far.
  if (target.isa == Isa::kXtensa) o.alu = 1.4 * o.alu + o.loads + 8 * o.long_multiplies;
  // About every other load hides behind its neighbour.
  const double load = core[kLoad].cycles - (core.overlaps_loads ? 0.4 : 0);
  const double cycles = o.alu + o.loads * load + o.stores * core[kStore].cycles +
                        o.multiply_adds * core[kMultiplyAdd].cycles +
                        o.long_multiplies * core[kLongMultiply].cycles +
                        o.jumps * (1 + core.refill) + o.floats * core[kFloat].cycles +
                        o.float_multiply_adds * core[kFloatMultiplyAdd].cycles;
  // Compiled code fills the second slot less than half of the time.
  return cycles * (core.dual_issue ? 0.75 : 1) + o.divides * core[kDivide].cycles +
         o.float_divides * core[kFloatDivide].cycles;
}

double ConstantStalls(double bytes, double passes, const Target& target) {
  if (target.board == nullptr) return 0;
  return SweepStalls(bytes, passes, target.board->flash.data_cache_bytes, target.board->flash);
}

double CodeStalls(double bytes, double passes, const Target& target) {
  if (target.board == nullptr) return 0;
  return SweepStalls(bytes, passes, target.board->flash.code_cache_bytes, target.board->flash);
}

double CyclesOfLoops(const Graph& group, const Target& target, TunedAnchor anchor) {
  return LoopEstimate(group, target, anchor).cycles();
}

}  // namespace ingot
