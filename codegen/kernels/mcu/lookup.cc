// Any elementwise function of one 8-bit tensor, as a table.

#include <algorithm>
#include <numeric>

#include "codegen/kernels/mcu/assembly.h"
#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/emitters.h"
#include "passes/ir/build.h"

namespace ingot::mcu {
namespace {

// Below this, a table that the model does not have already is not worth its flash.
constexpr int64_t kFewestTabulated = 1024;

bool IsTableRead(const Graph& group, const Node& node) {
  return node.as<op::Gather>() && group.values[node.operands[0]].is_stored() &&
         group.shape(node.operands[0]).size() == 1;
}

// Whether the node treats all elements alike.
bool IsUniform(const Graph& group, const Node& node) {
  if (IsTableRead(group, node)) return !group.values[node.operands[1]].constant;
  return (IsElementwise(node.op) || node.as<op::Reshape>()) &&
         std::all_of(node.operands.begin(), node.operands.end(), [&](ValueId id) {
           return !group.values[id].constant ||
                  (group.values[id].is_stored() && group.type(id).elements() == 1);
         });
}

// The group's output for each input, in the order of the input's bits.
Tensor TableOf(const Graph& group) {
  const DType type = group.type(group.inputs[0]).dtype;
  std::string bits(256, '\0');
  std::iota(reinterpret_cast<uint8_t*>(bits.data()), reinterpret_cast<uint8_t*>(bits.data()) + 256,
            0);
  Builder b;
  std::vector<Value> values(group.values.size());
  values[group.inputs[0]] = b.Const(Tensor({type, {256}}, Bytes(std::move(bits))));
  for (const Node& node : group.nodes) {
    std::vector<Value> operands;
    for (const ValueId id : node.operands) {
      operands.push_back(values[id] ? values[id]
                                    : Reshape(b.Const(*group.values[id].constant), {-1}));
    }
    values[node.results[0]] = node.as<op::Reshape>() ? operands[0] : b.Add(node.op, operands);
  }
  return values[group.outputs[0]].constant().value().Load();
}

class TableLookup final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_lookup"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    if (group.inputs.size() != 1) return false;
    const TensorType& in = group.type(group.inputs[0]);
    const TensorType& out = group.type(group.outputs[0]);
    const auto is_byte = [](DType type) { return type == DType::kI8 || type == DType::kU8; };
    const auto reads_table = [&](const Node& node) { return IsTableRead(group, node); };
    const auto is_uniform = [&](const Node& node) { return IsUniform(group, node); };
    return is_byte(in.dtype) && is_byte(out.dtype) && IsAddressable(in) &&
           in.elements() == out.elements() &&
           std::all_of(group.nodes.begin(), group.nodes.end(), is_uniform) &&
           (in.elements() >= kFewestTabulated ||
            std::any_of(group.nodes.begin(), group.nodes.end(), reads_table));
  }

  KernelCode Emit(const KernelSpec& spec) const override {
    const TensorType& out = spec.graph.type(spec.graph.outputs[0]);
    const int64_t rows = RowsOf(out.shape);
    CWriter c;
    c.Line("(void)scratch;");
    c.Line("ingot_look_up((const uint8_t*)arg[0] + begin * $0, (uint8_t*)arg[1] + begin * $0,",
           out.elements() / rows);
    c.Line("              (end - begin) * $0, (const uint8_t*)arg[2]);", out.elements() / rows);
    return {.body = c.text(),
            .rows = rows,
            .inputs = {{.lead = 0, .rows_independent = true, .rows = {{.count = rows}}}}};
  }

  double Cycles(const KernelSpec& spec) const override {
    const auto count = static_cast<double>(spec.graph.type(spec.graph.outputs[0]).elements());
    return 40 +
           count * CyclesOf({.alu = 0.4, .loads = 1.5, .stores = 1, .jumps = 0.125}, spec.target) +
           ConstantStalls(256, count / 32, spec.target);
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& /*spec*/) const override {
    return {{.bytes = 256, .make = [&group] { return TableOf(group).bytes(); }, .alignment = 1}};
  }
};

}  // namespace

const Emitter& LookupEmitter() {
  static const TableLookup kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
