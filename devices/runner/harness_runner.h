#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/runner/harness_build.h"
#include "devices/runner/runner.h"
#include "devices/runner/trace.h"
#include "support/process.h"

namespace ingot {

// Drives a harness program through the child process `command`: the program itself, an emulator
// or adb.
class HarnessRunner : public Runner {
 public:
  HarnessRunner(std::vector<CompiledModel> models, RunnerOptions options, HarnessProgram program,
                Command command, CostUnit unit, std::optional<CycleTrace> trace = {});

 protected:
  void Stop() { process_.reset(); }

 private:
  void Initialize(int index) override;
  Execution Execute(const std::vector<Tensor>& inputs, int repeat) override;

  void Request(uint32_t command, uint32_t argument);
  void Send(std::string_view data);
  std::string Receive(size_t size, std::chrono::milliseconds timeout);
  // The value of the next record, which must be of this kind.
  int64_t Expect(uint32_t kind);
  [[noreturn]] void FailOnExit();

  const RunnerOptions options_;
  const HarnessProgram program_;
  const Command command_;
  const CostUnit unit_;
  const std::optional<CycleTrace> trace_;
  std::optional<Process> process_;
  bool in_step_ = false;  // Whether the process is waiting for a request.
};

}  // namespace ingot
