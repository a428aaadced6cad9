#pragma once

// Running a model along a recording.

#include <string>
#include <vector>

#include "client/cli/subcommand.h"
#include "devices/runner/runner.h"
#include "support/samples/wav.h"

namespace ingot::cli {

class SoundRun {
 public:
  // Gives input `input` one window after another, `hop_seconds` apart. If that is zero they follow
  // on from each other, or overlap by three quarters if the model has no state.
  SoundRun(Runner& runner, int input, const Sound& sound, double hop_seconds);

  const RunCost& cost() const { return cost_; }
  // When each window ends, in seconds.
  const std::vector<double>& times() const { return times_; }
  // Each of the model's outputs, with a leading axis for the windows.
  const std::vector<Tensor>& outputs() const { return outputs_; }

  // One row per window, with the real numbers that the first output stands for.
  std::string Table() const;
  // The same as lines above the waveform.
  std::string Page() const;

 private:
  // The classes that ever score highest, in order.
  std::vector<int64_t> ShownClasses() const;
  std::string ClassName(int64_t index) const;

  const CompiledModel& model_;
  const Sound& sound_;
  RunCost cost_;
  std::vector<double> times_;
  std::vector<Tensor> outputs_;
  std::vector<std::vector<double>> scores_;  // By window, then class.
};

}  // namespace ingot::cli
