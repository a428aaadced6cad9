#include "codegen/kernels/routines/routine.h"

#include <algorithm>

namespace ingot::routines {
namespace {

// How many elements a view skips, if it gives a contiguous run of its operand.
std::optional<int64_t> SkippedBy(const Graph& group, const Node& view) {
  if (view.as<op::Reshape>()) return 0;
  const auto* slice = view.as<op::Slice>();
  if (slice == nullptr) return std::nullopt;
  const Shape strides = StridesOf(group.shape(view.operands[0])), dense = StridesOf(slice->shape);
  int64_t skipped = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (slice->shape[axis] > 1 && slice->step[axis] * strides[axis] != dense[axis])
      return std::nullopt;
    skipped += slice->start[axis] * strides[axis];
  }
  return skipped;
}

const RoutineKernel* KernelOfRoutine(const RoutineGroup& group) {
  static const std::vector<RoutineKernel> kernels = [] {
    std::vector<RoutineKernel> all;
    for (const auto list : {FourierKernels, SequenceKernels, SignalKernels}) {
      for (const RoutineKernel& kernel : list()) all.push_back(kernel);
    }
    return all;
  }();
  for (const RoutineKernel& kernel : kernels) {
    if (kernel.kind == group.kind() && kernel.accepts(group)) return &kernel;
  }
  return nullptr;
}

class RoutineKernels final : public Emitter {
 public:
  std::string_view name() const override { return "routine"; }

  bool Accepts(const Graph& graph, const Target& /*target*/) const override {
    const std::optional<RoutineGroup> group = RoutineGroup::Of(graph);
    return group && KernelOfRoutine(*group) != nullptr;
  }

  KernelCode Emit(const KernelSpec& spec) const override {
    const RoutineGroup group = RoutineGroup::Of(spec.graph).value();
    return KernelOfRoutine(group)->emit(group, spec.target);
  }

  double Cycles(const KernelSpec& spec) const override {
    const RoutineGroup group = RoutineGroup::Of(spec.graph).value();
    return CyclesOf(KernelOfRoutine(group)->count(group, spec.target), spec.target);
  }

  std::vector<PackedBlock> Pack(const Graph& graph, const KernelSpec& /*spec*/) const override {
    const RoutineGroup group = RoutineGroup::Of(graph).value();
    std::vector<PackedBlock> blocks = group.Constants();
    if (const auto tables = KernelOfRoutine(group)->tables) {
      for (const Tensor& table : tables(group))
        blocks.push_back(BlockOf(std::string(table.bytes().view())));
    }
    return blocks;
  }
};

}  // namespace

std::optional<RoutineGroup> RoutineGroup::Of(const Graph& group) {
  if (group.nodes.empty() || !group.nodes.back().as<op::Routine>()) return std::nullopt;
  RoutineGroup routine;
  routine.graph_ = &group;
  routine.node_ = &group.nodes.back();
  const auto inputs = static_cast<int>(group.inputs.size());
  for (ValueId id : routine.node_->operands) {
    int64_t offset = 0;
    for (const Node* view; (view = group.producer(id)) != nullptr; id = view->operands[0]) {
      const std::optional<int64_t> skipped = SkippedBy(group, *view);
      if (!skipped) return std::nullopt;
      offset += *skipped;
    }
    const auto input = static_cast<int>(std::ranges::find(group.inputs, id) - group.inputs.begin());
    if (input == inputs) routine.constants_.push_back(id);
    const int constant = inputs + static_cast<int>(routine.constants_.size());
    routine.places_.push_back(input < inputs ? Place{input, input, offset}
                                             : Place{-1, constant, offset});
  }
  return routine;
}

std::string RoutineGroup::Operand(int operand) const {
  return Substitute("((const $type*)arg[$argument] + $offset)",
                    "type"_a = CType(type(operand).dtype), "argument"_a = places_[operand].argument,
                    "offset"_a = offset(operand));
}

std::string RoutineGroup::Result() const {
  return Substitute("($type*)arg[$argument]", "type"_a = CType(result().dtype),
                    "argument"_a = graph_->inputs.size());
}

std::string RoutineGroup::Table(int index, DType type) const {
  return Substitute("(const $type*)arg[$argument]", "type"_a = CType(type),
                    "argument"_a = graph_->inputs.size() + 1 + constants_.size() + index);
}

std::vector<PackedBlock> RoutineGroup::Constants() const {
  std::vector<PackedBlock> blocks;
  for (const ValueId id : constants_)
    blocks.push_back(BlockOf(graph_->values[id].constant.value()));
  return blocks;
}

KernelCode InPlaceOf(int operand, const RoutineGroup& group, KernelCode code) {
  const int input = group.input(operand);
  for (int other = 0; other < group.operands(); ++other) {
    if (input < 0 || (other != operand && group.input(other) == input)) return code;
  }
  code.inputs.resize(input + 1);
  code.inputs[input].lead = 0;
  return code;
}

KernelCode ForEachRow(const RoutineGroup& group, const std::function<void(CWriter&)>& body) {
  CWriter c;
  c.Line("(void)scratch;");
  c.For("row", "begin", "end", 1, [&] {
    c.Line("const $type* x = $first + row * $size;", "type"_a = CType(group.type(0).dtype),
           "first"_a = group.Operand(0), "size"_a = group.row_size());
    c.Line("$type* out = $first + row * $size;", "type"_a = CType(group.result().dtype),
           "first"_a = group.Result(), "size"_a = group.result().elements() / group.rows());
    body(c);
  });
  return {.body = c.text(), .rows = group.rows()};
}

const Emitter& RoutineEmitter() {
  static const RoutineKernels kEmitter;
  return kEmitter;
}

}  // namespace ingot::routines
