// QAdd and QMul, with any broadcasting.

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/kernels/mcu/assembly.h"
#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/emitters.h"
#include "codegen/kernels/mcu/linear_add.h"

namespace ingot::mcu {
namespace {

// The words of the constants. Whether a sum is linear is found there, not in the facts, because it
// hangs on the last bits of the scales, and retraining should not change the kernel.
enum BinaryWord : uint8_t {
  kAFactor,
  kBFactor,
  kAddend,
  kIsLinear,
  kMin,
  kMax,
  kZeroA,
  kZeroB,
  kZeroOut,
  kShrinks
};

// One loop over the output, and how many elements each operand moves with it.
struct BroadcastLoop {
  int64_t size = 1;
  std::array<int64_t, 2> steps = {0, 0};
};

// As few loops as cover the output, outermost first. There is at least one.
std::vector<BroadcastLoop> BroadcastLoops(const Graph& group) {
  const Node& node = group.nodes[0];
  const Shape& out = group.shape(node.results[0]);
  std::vector<BroadcastLoop> loops;
  std::array<int64_t, 2> elements = {1, 1};
  for (size_t back = 1; back <= out.size(); ++back) {
    BroadcastLoop loop = {.size = out[out.size() - back]};
    if (loop.size == 1) continue;
    bool joins = !loops.empty();
    for (int i = 0; i < 2; ++i) {
      const Shape& shape = group.shape(node.operands[i]);
      if (back <= shape.size() && shape[shape.size() - back] > 1) {
        loop.steps[i] = std::exchange(elements[i], elements[i] * loop.size);
      }
      joins = joins && loop.steps[i] == loops.back().steps[i] * loops.back().size;
    }
    joins ? void(loops.back().size *= loop.size) : loops.push_back(loop);
  }
  if (loops.empty()) loops.emplace_back();
  std::reverse(loops.begin(), loops.end());
  return loops;
}

const Requantize& OutputOf(const Node& node) {
  return node.as<op::QAdd>() ? node.as<op::QAdd>()->values.output
                             : node.as<op::QMul>()->values.output;
}

// Whether an operand, less its zero point and shifted left, stays within 2^30.
bool HasHeadroom(DType type, int32_t zero_point, int left_shift) {
  const int64_t reach = std::max(HighestOf(type) - zero_point, zero_point - LowestOf(type));
  return left_shift <= 30 && reach <= int64_t{1} << (30 - left_shift);
}

bool IsShrinking(const op::QAdd& add, DType type) {
  const op::QAdd::Values& q = add.values;
  // Operands are halved or have a bit to spare, so that their sum stays within 2^30 too.
  const auto fits = [&](int32_t zero_point, Rescale rescale) {
    const bool halves = rescale.shift < 0 || rescale.multiplier == 1 << 30;
    return IsShrink(rescale) && HasHeadroom(type, zero_point, add.left_shift + (halves ? 0 : 1));
  };
  return fits(q.zero_a, q.rescale_a) && fits(q.zero_b, q.rescale_b);
}

class BinaryWriter {
 public:
  explicit BinaryWriter(const KernelSpec& spec)
      : spec_(spec),
        node_(spec.graph.nodes[0]),
        in_(spec.graph.type(node_.operands[0]).dtype),
        out_(spec.graph.type(node_.results[0])),
        loops_(BroadcastLoops(spec.graph)),
        to_type_(spec.facts.at("clamps_to_type") != 0) {}

  KernelCode Write() && {
    code_.rows = RowsOf(out_.shape);
    DeclareOperands();
    WriteLoops(0);
    code_.body = c_.text();
    return std::move(code_);
  }

 private:
  void DeclareOperands() {
    const std::vector<ValueId>& inputs = spec_.graph.inputs;
    code_.inputs.resize(inputs.size());
    size_t block = inputs.size() + 2;
    for (int i = 0; i < 2; ++i) {
      const size_t input =
          std::find(inputs.begin(), inputs.end(), node_.operands[i]) - inputs.begin();
      c_.Line("const $type* $name = (const $type*)arg[$index];", "type"_a = CType(in_),
              "name"_a = "ab"[i], "index"_a = input < inputs.size() ? input : block++);
      if (input == inputs.size() || spec_.graph.type(inputs[input]).elements() != out_.elements())
        continue;
      code_.inputs[input].rows = {.count = code_.rows};
      if (in_ != out_.dtype) continue;
      code_.inputs[input].lead = 0;
      code_.inputs[input].rows_independent = true;
    }
    c_.Line("$type* out = ($type*)arg[$index];", "type"_a = CType(out_.dtype),
            "index"_a = inputs.size());
    c_.Line("const ingot_word* constants = (const ingot_word*)arg[$0];", inputs.size() + 1);
    c_.Line("(void)scratch;");
    c_.Line("begin *= $0;", loops_[0].size / code_.rows);
    c_.Line("end *= $0;", loops_[0].size / code_.rows);
  }

  void WriteLoops(size_t depth) {
    if (depth + 1 < loops_.size()) {
      return c_.For(Substitute("i$0", depth), depth == 0 ? "begin" : "0",
                    depth == 0 ? "end" : std::to_string(loops_[depth].size), 1,
                    [&] { WriteLoops(depth + 1); });
    }
    std::array<std::string, 3> at = {"a", "b", "out"};
    int64_t inner = out_.elements();
    for (size_t i = 0; i < std::max<size_t>(depth, 1); ++i) {
      inner /= loops_[i].size;
      const std::array<int64_t, 3> steps = {loops_[i].steps[0], loops_[i].steps[1], inner};
      for (int k = 0; k < 3; ++k) {
        if (steps[k] != 0)
          at[k] += Substitute(" + $index * $step",
                              "index"_a = depth == 0 ? "begin" : Substitute("i$0", i),
                              "step"_a = steps[k]);
      }
    }
    const std::string count = depth == 0 ? "end - begin" : std::to_string(loops_.back().size);
    c_.Line("$run($a, $b, $out, $count, constants);", "run"_a = AddRoutine(Run(), code_),
            "a"_a = at[0], "b"_a = at[1], "out"_a = at[2], "count"_a = count);
  }

  // The innermost loop. Layers that differ only in size share it.
  Routine Run() const {
    CWriter c;
    if (!to_type_)
      c.Line("const int32_t min = constants[$min], max = constants[$max];", "min"_a = +kMin,
             "max"_a = +kMax);
    if (node_.as<op::QAdd>() && SizeOf(in_) == 1) {
      c.Block(Substitute("if (constants[$0])", +kIsLinear), [&] { LinearRun(c); });
    }
    ReferenceRun(c);
    const std::string_view in = CType(in_);
    return {.stem = node_.as<op::QAdd>() ? "add" : "mul",
            .parameters = {Substitute("const $0* a", in), Substitute("const $0* b", in),
                           Substitute("$0* out", CType(out_.dtype)), "int32_t count",
                           "const ingot_word* constants"},
            .c_body = c.text()};
  }

  // `value` has the holes $a and $b.
  void Loop(int64_t unroll, std::string_view value, CWriter& c) const {
    const auto [a_step, b_step] = loops_.back().steps;
    c.Block(
        Substitute(
            "for (; count >= $count; count -= $count, a += $a_step, b += $b_step, out += $count)",
            "count"_a = unroll, "a_step"_a = unroll * a_step, "b_step"_a = unroll * b_step),
        [&] {
          for (int64_t i = 0; i < unroll; ++i) {
            c.Line("const int32_t y$i = $value;", "i"_a = i,
                   "value"_a = Substitute(value, "a"_a = Substitute("a[$0]", i * a_step),
                                          "b"_a = Substitute("b[$0]", i * b_step)));
          }
          for (int64_t i = 0; i < unroll; ++i)
            c.Line("out[$i] = $value;", "i"_a = i,
                   "value"_a = Bounded(Substitute("y$0", i), out_.dtype, to_type_));
        });
  }

  void LinearRun(CWriter& c) const {
    if (spec_.target.mve && to_type_ && in_ == DType::kI8 &&
        loops_.back().steps == std::array<int64_t, 2>{1, 1}) {
      c.Line("const int32_t done = ingot_add_vectors(a, b, out, count, constants);");
      c.Line("a += done, b += done, out += done, count -= done;");
    }
    c.Line("const uint32_t a_factor = (uint32_t)constants[$a], b_factor = (uint32_t)constants[$b];",
           "a"_a = +kAFactor, "b"_a = +kBFactor);
    c.Line("const uint32_t addend = (uint32_t)constants[$0];", +kAddend);
    const std::string value =
        Substitute("(int32_t)(addend + (uint32_t)$$a * a_factor + (uint32_t)$$b * b_factor) >> $0",
                   LinearAdd::kShift);
    if (spec_.goal != Goal::kSize) Loop(4, value, c);
    Loop(1, value, c);
    c.Line("return;");
  }

  void ReferenceRun(CWriter& c) const {
    const auto* add = node_.as<op::QAdd>();
    c.Line("const int32_t zero_a = constants[$a], zero_b = constants[$b], zero = constants[$out];",
           "a"_a = +kZeroA, "b"_a = +kZeroB, "out"_a = +kZeroOut);
    c.Unroll(add ? 3 : 1,
             "const ingot_shrink shrink$i = ingot_shrink_at(constants + $first + 4 * $i);",
             "first"_a = +kShrinks);
    const std::string sum =
        add ? Substitute(
                  "ingot_shrunk(($$a - zero_a) * $scale, shrink1) $sign "
                  "ingot_shrunk(($$b - zero_b) * $scale, shrink2)",
                  "scale"_a = 1 << add->left_shift, "sign"_a = add->subtract ? '-' : '+')
            : "($a - zero_a) * ($b - zero_b)";
    const std::string value = "ingot_shrunk(" + sum + ", shrink0) + zero";
    if (!add && spec_.goal != Goal::kSize && spec_.target.thumb2) Loop(4, value, c);
    Loop(1, value, c);
  }

  const KernelSpec& spec_;
  const Node& node_;
  DType in_;
  const TensorType& out_;
  std::vector<BroadcastLoop> loops_;
  bool to_type_;
  KernelCode code_;
  CWriter c_;
};

Words BinaryConstants(const Node& node, DType type) {
  const Requantize& output = OutputOf(node);
  const auto* add = node.as<op::QAdd>();
  const auto linear = add && SizeOf(type) == 1 ? FindLinearAdd(*add, type) : std::nullopt;
  const LinearAdd form = linear.value_or(LinearAdd{});
  Words words = {form.a_factor,
                 form.b_factor,
                 form.addend,
                 linear.has_value(),
                 output.min,
                 output.max,
                 add ? add->values.zero_a : node.as<op::QMul>()->values.zero_a,
                 add ? add->values.zero_b : node.as<op::QMul>()->values.zero_b,
                 output.zero_point};
  AppendShrink(output.rescales[0], words);
  if (add) {
    AppendShrink(add->values.rescale_a, words);
    AppendShrink(add->values.rescale_b, words);
  }
  return words;
}

class Binary final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_elementwise"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    if (group.nodes.size() != 1 || !IsAnyOf<op::QAdd, op::QMul>(group.nodes[0].op)) return false;
    const Node& node = group.nodes[0];
    const DType type = group.type(node.operands[0]).dtype;
    const TensorType& out = group.type(node.results[0]);
    const Requantize& output = OutputOf(node);
    if (!IsNarrow(type) || group.type(node.operands[1]).dtype != type || !IsNarrow(out.dtype) ||
        !IsAddressable(out) || output.rescales.size() != 1 || !IsShrink(output.rescales[0]) ||
        !IsWithin(output, out.dtype)) {
      return false;
    }
    if (const auto* add = node.as<op::QAdd>()) return IsShrinking(*add, type);
    const op::QMul::Values& q = node.as<op::QMul>()->values;
    return HasHeadroom(type, q.zero_a, 15) && HasHeadroom(type, q.zero_b, 15);
  }

  Settings Examine(const Graph& group, const Target& /*target*/) const override {
    return {{"clamps_to_type",
             ClampsToType(OutputOf(group.nodes[0]), group.type(group.outputs[0]).dtype)}};
  }

  KernelCode Emit(const KernelSpec& spec) const override { return BinaryWriter(spec).Write(); }

  // Whether a sum of bytes is linear is not known here, but about seven in eight are.
  double Cycles(const KernelSpec& spec) const override {
    const Node& node = spec.graph.nodes[0];
    const Target& target = spec.target;
    const bool adds = node.as<op::QAdd>() != nullptr;
    const double shrinks = adds ? 3 : 1;
    const double reference = CyclesOf({.alu = 3.5 + 6 * shrinks,
                                       .long_multiplies = shrinks,
                                       .loads = adds ? 9.0 : 2.0,
                                       .stores = 1,
                                       .jumps = adds ? 1 : 0.25},
                                      target);
    const double linear =
        target.mve
            ? 3.5
            : CyclesOf({.alu = 2, .multiply_adds = 2, .loads = 1.5, .stores = 1, .jumps = 0.25},
                       target);
    const bool may_be_linear = adds && SizeOf(spec.graph.type(node.operands[0]).dtype) == 1;
    const auto count = static_cast<double>(spec.graph.type(node.results[0]).elements());
    const double runs = count / static_cast<double>(BroadcastLoops(spec.graph).back().size);
    return 40 * runs + count * (may_be_linear ? (7 * linear + reference) / 8 : reference);
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& /*spec*/) const override {
    const Node& node = group.nodes[0];
    const DType type = group.type(node.operands[0]).dtype;
    const int64_t words = kShrinks + (node.as<op::QAdd>() ? 12 : 4);
    std::vector<PackedBlock> blocks = {
        {4 * words, [&node, type] { return BlockOfWords(BinaryConstants(node, type)).make(); }}};
    for (const ValueId id : node.operands) {
      if (std::count(group.inputs.begin(), group.inputs.end(), id) == 0)
        blocks.push_back(BlockOf(*group.values[id].constant));
    }
    return blocks;
  }
};

}  // namespace

const Emitter& ElementwiseEmitter() {
  static const Binary kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
