#include "client/cli/sound_run.h"

#include <algorithm>
#include <cmath>

#include "client/commands/console.h"
#include "support/samples/samples.h"

namespace ingot::cli {
namespace {

int64_t HopOf(const CompiledModel& model, int64_t window, int64_t rate, double seconds) {
  if (seconds == 0) return model.state_bytes > 0 ? window : CeilDiv(window, 4);
  const int64_t hop = std::max<int64_t>(std::llround(seconds * static_cast<double>(rate)), 1);
  if (model.state_bytes > 0 && hop != window) {
    Fail(kUsageError, "--hop: a model with state takes each sample once, {} at a time", window);
  }
  return hop;
}

}  // namespace

SoundRun RunAlong(const Sound& sound, Runner& runner, int input, double hop_seconds) {
  const CompiledModel& model = runner.model();
  const ModelPort& port = model.inputs[input];
  const int64_t window = port.type.elements();
  const int64_t hop = HopOf(model, window, sound.sample_rate, hop_seconds);
  const Tensor windows = SoundStack(sound, port, hop);
  const TensorType real{DType::kF64, port.type.shape};
  const int64_t count = windows.shape()[0];

  SoundRun run{eval::ScoreTrack(model.outputs.at(0))};
  std::vector<std::string> stacks(model.outputs.size());
  std::vector<int64_t> costs;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor samples(real, windows.bytes().Slice(i * real.bytes(), real.bytes()));
    runner.SetInput(input, RoundedToPort(samples, port));
    run.cost = runner.Run();
    costs.push_back(run.cost.runs[0]);
    run.scores.Add(sound.SecondsAt(i * hop + window), runner.outputs()[0]);
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k] += runner.outputs()[k].bytes().view();
  }
  run.cost.runs = std::move(costs);
  for (size_t k = 0; k < stacks.size(); ++k) {
    TensorType type = runner.outputs()[k].type();
    type.shape.insert(type.shape.begin(), count);
    run.outputs.emplace_back(std::move(type), Bytes(std::move(stacks[k])));
  }
  return run;
}

std::string FormatScores(const eval::ScoreTrack& scores) {
  const std::vector<std::vector<std::string>> rows = scores.Table();
  return FormatTable(std::string(rows[0].size(), 'r'), rows);
}

}  // namespace ingot::cli
