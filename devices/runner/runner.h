#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/runner/compiled_model.h"
#include "support/tensor.h"

namespace ingot {

struct RunnerOptions {
  // "host", "qemu", "serial:PORT" or "adb[:SERIAL]". Empty means the host if the target is its own,
  // else QEMU. The host also runs other targets' sources, as portable C.
  std::string device;
  // For a serial port: the board there. If it is one that Ingot can flash, and it does not run
  // these models yet, it is flashed. Its firmware has its own compiler and flags.
  std::string board;

  std::string compiler;  // A name for FindToolchain; empty for the target's usual one.
  std::string optimization = "-O2";
  std::vector<std::string> flags;  // More flags for the model's sources, such as -Werror.
  bool sanitize = false;           // ASan and UBSan, fatal. On the host only.
  bool profile = false;            // Measure each layer too.
  bool trace = false;  // On an emulated Cortex-M, also estimate cycles. That slows the run.

  std::chrono::milliseconds timeout = std::chrono::minutes(2);  // For one run of the model.
  int64_t memory_limit = 0;  // Bytes, for each child process. Zero for none.
  // Called several times a second during builds and runs. Throw from it to cancel.
  std::function<void()> checkpoint;
};

enum class CostUnit {
  kNanoseconds,
  kInstructions,         // Exact, on QEMU's microcontrollers.
  kEmulatedNanoseconds,  // The emulator's time, which says little about the real device's.
};

// What the model's run function alone took, without any transfer.
struct RunCost {
  CostUnit unit = CostUnit::kNanoseconds;
  std::vector<int64_t> runs;    // One per repeat.
  std::vector<int64_t> layers;  // Each layer's mean over the repeats, when profiling.
  // When tracing, estimates for the last run. Zero if the device gives none.
  int64_t cycles = 0;
  std::vector<int64_t> layer_cycles;
};

// A model that is loaded on a device, to be run any number of times. For one thread at a time.
//
// A fault, a hang, a write outside the arena or a failing status throws `device-failed`. The next
// run then starts the device's program anew, so a stateful model is reset.
class Runner {
 public:
  virtual ~Runner() = default;

  const CompiledModel& model() const { return models_[selected_]; }

  // Inputs keep their values between runs. The tensor's type must be one that the input takes.
  void SetInput(int index, Tensor tensor);
  void SetInput(std::string_view name, Tensor tensor);
  // Runs `repeat` times on the same inputs; a model's state advances each time.
  RunCost Run(int repeat = 1);
  // Of the last run.
  const std::vector<Tensor>& outputs() const { return outputs_; }
  // Sets every input, runs once and returns the outputs.
  std::vector<Tensor> Infer(const std::vector<Tensor>& inputs);

  // Returns a stateful model to its first state.
  void Reset();
  // Turns to another of the models that were loaded together, in its first state and with no
  // inputs set.
  void Select(int index);

 protected:
  explicit Runner(std::vector<CompiledModel> models);

  struct Execution {
    std::vector<Tensor> outputs;
    RunCost cost;
  };
  // Makes model number `index` the current one, in its first state. Called before the first
  // Execute, and again after either has thrown.
  virtual void Initialize(int index) = 0;
  virtual Execution Execute(const std::vector<Tensor>& inputs, int repeat) = 0;

 private:
  std::vector<CompiledModel> models_;
  int selected_ = 0;
  bool initialized_ = false;
  std::vector<std::optional<Tensor>> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace ingot
