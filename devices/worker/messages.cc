#include "devices/worker/messages.h"

#include <utility>

#include "support/diagnostic.h"
#include "wire/farm.h"

namespace ingot {
namespace {

constexpr std::pair<CostUnit, v1::CostUnit> kCostUnits[] = {
    {CostUnit::kNanoseconds, v1::COST_UNIT_NANOSECONDS},
    {CostUnit::kInstructions, v1::COST_UNIT_INSTRUCTIONS},
    {CostUnit::kEmulatedNanoseconds, v1::COST_UNIT_EMULATED_NANOSECONDS},
};

[[noreturn]] void RefuseTensorSize(const ModelPort& port) {
  Fail(code::kInvalidInput, "'{}' is {}, which has {} bytes", Printable(port.name),
       port.type.ToString(), port.type.bytes());
}

}  // namespace

v1::RunCost CostMessage(const RunCost& cost) {
  v1::RunCost message;
  for (const auto& [ours, theirs] : kCostUnits) {
    if (ours == cost.unit) message.set_unit(theirs);
  }
  message.mutable_runs()->Assign(cost.runs.begin(), cost.runs.end());
  message.mutable_layers()->Assign(cost.layers.begin(), cost.layers.end());
  message.set_cycles(cost.cycles);
  message.mutable_layer_cycles()->Assign(cost.layer_cycles.begin(), cost.layer_cycles.end());
  return message;
}

RunCost CostOf(const v1::RunCost& message) {
  RunCost cost{.runs = {message.runs().begin(), message.runs().end()},
               .layers = {message.layers().begin(), message.layers().end()},
               .cycles = message.cycles(),
               .layer_cycles = {message.layer_cycles().begin(), message.layer_cycles().end()}};
  for (const auto& [ours, theirs] : kCostUnits) {
    if (theirs == message.unit()) cost.unit = ours;
  }
  return cost;
}

void SendTensor(int index, const ModelPort& port, const Tensor& tensor,
                const std::function<void(v1::TensorPart)>& send) {
  wire::SplitTensor(index, tensor.bytes().view(), [&](v1::TensorPart part) {
    if (port.least_shape)
      part.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    send(std::move(part));
  });
}

std::optional<Tensor> TensorAssembler::Add(const v1::TensorPart& part) {
  if (part.index() >= ports_.size()) {
    Fail(code::kInvalidInput, "there is no tensor {}: there are {}", part.index(), ports_.size());
  }
  const ModelPort& declared = ports_[part.index()];
  const Shape shape(part.shape().begin(), part.shape().end());
  if (!shape.empty() && !declared.Takes(shape)) {
    Fail(code::kInvalidInput, "'{}' is {}, not [{}]", Printable(declared.name), declared.TypeText(),
         fmt::join(shape, ","));
  }
  const ModelPort port = declared.At(shape.empty() ? declared.type.shape : shape);
  std::string bytes = std::exchange(bytes_[part.index()], {});
  if (part.offset() == 0) bytes.clear();
  if (part.offset() != bytes.size() || bytes.size() + part.data().size() > port.type.bytes()) {
    RefuseTensorSize(port);
  }
  bytes += part.data();
  if (bytes.size() == port.type.bytes()) return Tensor(port.type, Bytes(std::move(bytes)));
  bytes_[part.index()] = std::move(bytes);
  return std::nullopt;
}

void TensorAssembler::CheckComplete() {
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (!std::exchange(bytes_[i], {}).empty()) RefuseTensorSize(ports_[i]);
  }
}

}  // namespace ingot
