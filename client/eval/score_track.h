#pragma once

#include <string>
#include <vector>

#include "html/html.h"
#include "support/samples/wav.h"

namespace ingot::eval {

// One output's scores along a recording. It shows the dozen classes that ever score highest.
class ScoreTrack {
 public:
  explicit ScoreTrack(ModelPort output) : output_(std::move(output)) {}

  // The output as stored, for the window that ends at `seconds`.
  void Add(double seconds, const Tensor& stored);
  const std::vector<double>& times() const { return times_; }

  // Both need a window. The table has headings, and then a row for each.
  std::vector<std::vector<std::string>> Table() const;
  // Lines above the waveform.
  Html Plot(const Sound& sound) const;

 private:
  std::vector<int64_t> ShownClasses() const;
  std::string ClassName(int64_t index) const;

  ModelPort output_;
  std::vector<double> times_;
  std::vector<std::vector<double>> scores_;  // By window, then class.
};

}  // namespace ingot::eval
