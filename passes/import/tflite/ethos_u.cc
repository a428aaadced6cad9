// The operator that Vela leaves for each part of a model that it gives to an Ethos-U. Its inputs
// are the commands, the constants, two scratch tensors, and then those of the part. The commands
// find inputs, outputs and states at their planned offsets from the first scratch tensor.
#include <algorithm>
#include <cstring>

#include "passes/import/tflite/operator.h"
#include "passes/ir/infer.h"

namespace ingot::tflite {
namespace {

constexpr int kCommands = 0, kNpuConstants = 1, kScratch = 2, kFastScratch = 3, kFirstOperand = 4;

// The payload starts with its format, and then with the configuration that the driver holds
// against the NPU's own: the product in the top four bits, and log2 of the MACs in the lowest.
std::string AcceleratorOf(const Operator& op) {
  const std::string_view payload = op.InInfo(kCommands).data.view();
  if (payload.starts_with("COP2")) op.Unsupported("Vela's --cop-format COP2");
  constexpr char kConfigAction = 1;
  op.Require(payload.starts_with("COP1") && payload.size() >= 16 && payload.size() % 4 == 0 &&
                 payload[4] == kConfigAction,
             "its command stream is damaged");
  uint32_t config = 0;
  std::memcpy(&config, payload.data() + 8, sizeof config);
  constexpr int kProducts[] = {55, 65, 85};
  if (config >> 28 >= std::size(kProducts)) op.Unsupported("an Ethos-U that is newer than Ingot");
  return fmt::format("ethos-u{}-{}", kProducts[config >> 28], 1 << (config & 15));
}

void RequireOwnAccelerator(const Operator& op) {
  const std::string built_for = AcceleratorOf(op);
  const std::string& target = op.scope().context().options().npu;
  if (built_for == target) return;
  // Every such operator gives this one diagnostic, and so it is reported once.
  throw Error(
      {.code = code::kUnsupportedOperator,
       .node = "operator 'ethos-u'",
       .message = fmt::format("Vela has compiled this model for the {}, and the target has {}",
                              built_for, target.empty() ? "no NPU" : "the " + target),
       .hint = fmt::format("use a target such as cortex-m55+{}, or pass the model as it was "
                           "before Vela",
                           built_for)});
}

// Vela lists each passing value of a recurrent layer's state as an output that nothing reads.
bool IsReadAnywhere(const Subgraph& graph, int32_t tensor) {
  const auto reads = [&](const OperatorInfo& op) {
    return std::ranges::count(op.inputs, tensor) > 0;
  };
  return std::ranges::count(graph.outputs, tensor) > 0 ||
         std::ranges::any_of(graph.operators, reads);
}

Value RunOnEthosU(Operator& op) {
  op.Require(op.inputs() >= kFirstOperand, "it lacks the tensors that Vela gives it");
  RequireOwnAccelerator(op);
  const auto type_of = [](const TensorInfo& tensor) {
    TensorType type{tensor.dtype(), tensor.shape};
    CheckType(type);
    return type;
  };
  const TensorInfo& scratch = op.InInfo(kScratch);
  const int64_t scratch_bytes = type_of(scratch).bytes();
  const int64_t fast_bytes = type_of(op.InInfo(kFastScratch)).bytes();
  // If the NPU has no fast memory of its own, both scratch tensors are the same memory.
  op::Call::NpuRegion region{.bytes = std::max<int64_t>(scratch_bytes, 1),
                             .fast_bytes = fast_bytes == scratch_bytes ? 0 : fast_bytes};
  const auto place = [&](const TensorInfo& tensor) {
    const int64_t offset = int64_t{tensor.planned_offset} - std::max(scratch.planned_offset, 0);
    op.Require(tensor.planned_offset >= 0 && offset >= 0,
               "the file has lost the offsets that Vela planned for its tensors");
    region.bytes = std::max(region.bytes, offset + type_of(tensor).bytes());
    return offset;
  };
  Builder& b = op.builder();
  const bool has_constants = !op.InInfo(kNpuConstants).data.empty();
  std::vector<Value> operands = {op.In(kCommands),
                                 has_constants ? op.In(kNpuConstants) : b.Ints(DType::kU8, {0})};
  std::vector<TensorType> types;
  const auto add_result = [&](const TensorInfo& tensor) {
    types.push_back(type_of(tensor));
    region.results.push_back(place(tensor));
  };

  // Only the first can be in its place before the call, so that is the largest.
  std::vector<int> inputs, states, outputs;
  for (int i = kFirstOperand; i < op.inputs(); ++i) inputs.push_back(i);
  std::ranges::stable_sort(inputs, std::greater(),
                           [&](int i) { return type_of(op.InInfo(i)).bytes(); });
  for (const int i : inputs) {
    const TensorInfo& tensor = op.InInfo(i);
    op.Require(op.In(i).elements() == type_of(tensor).elements(),
               "Vela compiled it for an input of another shape");
    operands.push_back(Stated(op.In(i), tensor));
    region.inputs.push_back(place(tensor));
    if (!tensor.is_variable) continue;
    states.push_back(i);
    add_result(tensor);
  }
  for (int i = 0; i < op.outputs(); ++i) {
    if (op.OutInfo(i).is_variable && !IsReadAnywhere(op.scope().graph(), op.info().outputs[i]))
      continue;
    outputs.push_back(i);
    add_result(op.OutInfo(i));
  }
  const std::vector<Value> results =
      b.AddMany(op::Call{"ethos-u", std::move(types), std::move(region)}, operands);
  auto result = results.begin();
  for (const int i : states) op.SetState(i, *result++);
  for (const int i : outputs) op.SetOut(i, *result++);
  return {};
}

}  // namespace

std::span<const Row> EthosURows() {
  static constexpr Row kRows[] = {{.name = "ethos-u",
                                   .types = kAny,
                                   .import = RunOnEthosU,
                                   .limits = "For the [target's NPU](npus.md#ethos-u) only",
                                   .is_custom = true}};
  return kRows;
}

}  // namespace ingot::tflite
