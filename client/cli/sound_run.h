#pragma once

#include <string>
#include <vector>

#include "client/eval/score_track.h"
#include "devices/runner/runner.h"

namespace ingot::cli {

// A model's results along a recording.
struct SoundRun {
  eval::ScoreTrack scores;      // Of the first output.
  std::vector<Tensor> outputs;  // Each with a leading axis for the windows.
  RunCost cost;
};

// Gives input `input` one window after another, `hop_seconds` apart. If that is zero they follow on
// from each other, or overlap by three quarters if the model has no state.
SoundRun RunAlong(const Sound& sound, Runner& runner, int input, double hop_seconds);

std::string FormatScores(const eval::ScoreTrack& scores);

}  // namespace ingot::cli
