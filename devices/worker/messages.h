#pragma once

#include <string>
#include <vector>

#include "devices/runner/runner.h"
#include "ingot/v1/farm.pb.h"

// Between a runner's types and those of farm.proto.
namespace ingot {

v1::RunCost CostMessage(const RunCost& cost);
RunCost CostOf(const v1::RunCost& message);

// Passes a tensor of `port` to `send`, as at least one part.
void SendTensor(int index, const ModelPort& port, const Tensor& tensor,
                const std::function<void(v1::TensorPart)>& send);

// Puts tensors together from their parts.
class TensorAssembler {
 public:
  explicit TensorAssembler(std::vector<ModelPort> ports = {})
      : ports_(std::move(ports)), bytes_(ports_.size()) {}

  // The tensor that `part` completes, if it does. Throws `invalid-input` if it fits no port.
  std::optional<Tensor> Add(const v1::TensorPart& part);
  // Throws `invalid-input` if a tensor was begun but not completed, and forgets it.
  void CheckComplete();

 private:
  std::vector<ModelPort> ports_;
  std::vector<std::string> bytes_;
};

}  // namespace ingot
