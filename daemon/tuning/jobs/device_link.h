#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cache/remote/executor.h"
#include "daemon/farm/worker_pool.h"
#include "support/tensor.h"

namespace ingot::tuning {

// What a comparison runs on a device: models, which all take the same inputs.
struct TrialProgram {
  std::map<std::string, cache::Blob> files;
  v1::LoadModels load;
  const std::vector<Tensor>& inputs;
};

// A TrialProgram that is loaded. Methods throw as DeviceLease's do.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  // Turns to a model, and sets its inputs.
  virtual void Select(size_t index) = 0;
  // Is answered by any `output`, and then `ran` or `failure`.
  virtual void Run(int repeat) = 0;
  virtual v1::DeviceReply Receive() = 0;
};

// On a worker's device. `program` must outlive the result.
std::unique_ptr<DeviceLink> LoadOnLease(std::unique_ptr<DeviceLease> lease,
                                        const TrialProgram& program, FarmCheckpoint checkpoint);

// On the emulator of one of the executor's workers. Counts of instructions are exact, so one action
// runs each model once, and its answers are then given as often as they are asked for. Throws
// `worker-lost` if the action fails.
std::unique_ptr<DeviceLink> LoadOnExecutor(cache::Executor& executor, const TrialProgram& program,
                                           const FarmCheckpoint& checkpoint);

}  // namespace ingot::tuning
