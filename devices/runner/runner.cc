#include "devices/runner/runner.h"

#include <utility>

#include "support/diagnostic.h"

namespace ingot {

Runner::Runner(std::vector<CompiledModel> models) : models_(std::move(models)) { Select(0); }

void Runner::SetInput(int index, Tensor tensor) {
  if (index < 0 || index >= inputs_.size()) {
    Fail(code::kInvalidInput, "the model has no input {}: it takes {}", index, inputs_.size());
  }
  const ModelPort& port = model().inputs[index];
  if (tensor.dtype() != port.type.dtype || !port.Takes(tensor.shape())) {
    Fail(code::kInvalidInput, "input '{}' is {}, not {}", Printable(port.name), port.TypeText(),
         tensor.type().ToString());
  }
  inputs_[index] = std::move(tensor);
}

void Runner::SetInput(std::string_view name, Tensor tensor) {
  SetInput(model().InputIndex(name), std::move(tensor));
}

RunCost Runner::Run(int repeat) {
  if (repeat < 1) Fail(code::kInvalidOption, "cannot run {} times", repeat);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const ModelPort& port = model().inputs[i];
    if (!inputs_[i] && port.type.elements() != 0) {
      Fail(code::kInvalidInput, "input '{}' ({}) has no value", Printable(port.name),
           port.TypeText());
    }
    inputs.push_back(inputs_[i] ? *inputs_[i] : Tensor::Zeros(port.type));
  }
  outputs_.clear();
  if (!std::exchange(initialized_, false)) Initialize(selected_);
  Execution execution = Execute(inputs, repeat);
  initialized_ = true;
  outputs_ = std::move(execution.outputs);
  return std::move(execution.cost);
}

std::vector<Tensor> Runner::Infer(const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) SetInput(static_cast<int>(i), inputs[i]);
  Run();
  return outputs_;
}

void Runner::Reset() { initialized_ = false; }

void Runner::Select(int index) {
  if (index < 0 || index >= models_.size()) {
    Fail(code::kInvalidOption, "no model {} is loaded: there are {}", index, models_.size());
  }
  selected_ = index;
  inputs_.assign(model().inputs.size(), std::nullopt);
  outputs_.clear();
  Reset();
}

}  // namespace ingot
