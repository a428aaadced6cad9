#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/eval/data_set.h"
#include "client/eval/score_track.h"
#include "devices/runner/runner.h"
#include "support/own_files.h"

namespace ingot::eval {

struct EvaluationOptions {
  PictureOptions pictures;
  std::vector<std::string> metrics;       // If empty, those that suit the model.
  std::vector<std::string> also_measure;  // Added to those.
  Path output_dir;                        // For outputs, pictures and the page; or empty.
  const OwnFiles* own_files = nullptr;    // Needed with `output_dir`.
  std::function<void(const std::string&)> progress;
};

struct Evaluation {
  std::vector<std::string> metrics;
  Scores overall;
  std::vector<std::pair<std::string, Scores>> samples;  // By name, in order.
  std::string summary;                                  // What was compared with what.
  std::vector<ScoreTrack> recordings;                   // For each that is longer than a window.
};

// Runs every sample on `runner` and scores its outputs: against those of `reference` if there is
// one, else against the data's own. States pass from each sample to the next.
Evaluation Evaluate(const DataSet& data, Runner& runner, Runner* reference,
                    const EvaluationOptions& options);

}  // namespace ingot::eval
