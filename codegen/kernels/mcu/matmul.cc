// QConv whose weights are computed at run time, which is what a quantised batched matmul becomes.
//
// Two rows at a time are centred and widened into scratch. Weights cannot be packed ahead, so they
// are widened as they are read, each for both rows.

#include <algorithm>

#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/emitters.h"
#include "codegen/loops/c_writer.h"
#include "codegen/loops/cycles.h"

namespace ingot::mcu {
namespace {

class MatMul final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_matmul"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    const auto* conv = group.nodes.size() == 1 ? group.nodes[0].as<op::QConv>() : nullptr;
    if (!conv || conv->window != Window::Of({1, 1}) || conv->raw ||
        conv->accumulator != DType::kI32 || group.inputs.size() != 2) {
      return false;
    }
    for (const ValueId id : {group.inputs[0], group.inputs[1], group.outputs[0]}) {
      if (group.type(id).dtype != DType::kI8 || !IsAddressable(group.type(id))) return false;
    }
    const op::QConv::Values& q = conv->values;
    // Sums then stay within 2^30, as an ingot_shrink needs.
    const bool is_shallow = group.shape(group.nodes[0].operands[1]).back() <= 1 << 14;
    const auto is_byte = [](int32_t zero_point) {
      return zero_point >= INT8_MIN && zero_point <= INT8_MAX;
    };
    return is_shallow && is_byte(q.input_zero) && is_byte(q.weight_zero) &&
           q.output.rescales.size() == 1 && IsShrink(q.output.rescales[0]) &&
           IsWithin(q.output, DType::kI8) &&
           std::all_of(q.bias.begin(), q.bias.end(), [](int64_t bias) { return bias == 0; });
  }

  Settings Examine(const Graph& group, const Target& /*target*/) const override {
    const Requantize& output = group.nodes[0].as<op::QConv>()->values.output;
    return {{"clamps_to_type", ClampsToType(output, DType::kI8)}};
  }

  KernelCode Emit(const KernelSpec& spec) const override {
    const Graph& group = spec.graph;
    const Node& node = group.nodes[0];
    const int64_t groups = node.as<op::QConv>()->groups;
    const Shape& weights = group.shape(node.operands[1]);
    const int64_t depth = weights.back();
    const int x = group.inputs[0] == node.operands[0] ? 0 : 1;
    CWriter c;
    c.For("group", groups, [&] {
      c.Line("ingot_matmul((const int8_t*)arg[$x] + begin * $row + group * $depth,", "x"_a = x,
             "row"_a = groups * depth, "depth"_a = depth);
      c.Line("             (const int8_t*)arg[$w] + group * $filters,", "w"_a = 1 - x,
             "filters"_a = weights[0] / groups * depth);
      c.Line("             (int8_t*)arg[2] + begin * $row + group * $columns,",
             "row"_a = weights[0], "columns"_a = weights[0] / groups);
      c.Line(
          "             end - begin, $depth, $columns, $groups, (const ingot_word*)arg[3], "
          "$to_type,",
          "depth"_a = depth, "columns"_a = weights[0] / groups, "groups"_a = groups,
          "to_type"_a = spec.facts.at("clamps_to_type"));
      c.Line("             (ingot_word*)scratch);");
    });
    KernelCode code = {.body = c.text(),
                       .rows = group.type(node.operands[0]).elements() / (groups * depth),
                       .scratch_bytes = 4 * RoundUp(depth, 4),
                       .inputs = {{}, {}}};
    code.inputs[x].rows = {.count = code.rows};
    code.inputs[1 - x].overread = RoundUp(depth, 4) - depth;
    return code;
  }

  double Cycles(const KernelSpec& spec) const override {
    const Node& node = spec.graph.nodes[0];
    const auto outputs = static_cast<double>(spec.graph.type(node.results[0]).elements());
    const auto inputs = static_cast<double>(spec.graph.type(node.operands[0]).elements());
    const auto steps = static_cast<double>(CeilDiv(spec.graph.shape(node.operands[1]).back(), 4));
    // A step is four products for each of four outputs.
    const Operations step =
        spec.target.dsp ? Operations{.alu = 7, .multiply_adds = 8, .loads = 8, .jumps = 1}
                        : Operations{.alu = 6, .multiply_adds = 16, .loads = 18, .jumps = 1};
    return inputs *
               CyclesOf({.alu = 2.5, .loads = 0.5, .stores = 0.5, .jumps = 0.25}, spec.target) +
           outputs *
               (steps / 4 * CyclesOf(step, spec.target) +
                CyclesOf({.alu = 9, .long_multiplies = 1, .loads = 3, .stores = 1}, spec.target));
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& /*spec*/) const override {
    const op::QConv::Values& q = group.nodes[0].as<op::QConv>()->values;
    Words words = {q.input_zero, q.weight_zero, q.output.zero_point, q.output.min, q.output.max};
    AppendShrink(q.output.rescales[0], words);
    return {BlockOfWords(words)};
  }
};

}  // namespace

const Emitter& MatMulEmitter() {
  static const MatMul kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
