#include "client/eval/score_track.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot::eval {
namespace {

constexpr const char* kScoreColours[] = {"#2f6fde", "#e0662b", "#2c9a58", "#c8383f",
                                         "#8a5bd0", "#97684a", "#d158a8", "#808080",
                                         "#a3a322", "#1aa5b8", "#5050a0", "#d8a020"};
constexpr double kPlotWidth = 900, kScoresHeight = 240, kWaveMiddle = 300, kWaveHeight = 40;

// The loudest sample in each column of the plot, as upright strokes.
std::string WavePath(const Sound& sound, double seconds) {
  std::vector<double> peaks(static_cast<size_t>(kPlotWidth) + 1);
  const double columns_per_sample = kPlotWidth / (seconds * static_cast<double>(sound.sample_rate));
  for (size_t i = 0; i < sound.samples.size(); ++i) {
    double& peak = peaks[static_cast<size_t>(std::min(i * columns_per_sample, kPlotWidth))];
    peak = std::max(peak, std::min(std::abs(sound.samples[i]), 1.0));
  }
  std::string path;
  for (size_t x = 0; x < peaks.size(); ++x) {
    const double half = std::max(peaks[x] * kWaveHeight, 0.3);
    path += fmt::format("M{} {:.1f}v{:.1f}", x, kWaveMiddle - half, 2 * half);
  }
  return path;
}

}  // namespace

void ScoreTrack::Add(double seconds, const Tensor& stored) {
  times_.push_back(seconds);
  scores_.push_back(output_.Real(stored).ToDoubles());
}

std::vector<int64_t> ScoreTrack::ShownClasses() const {
  std::vector<double> peaks = scores_[0];
  for (const std::vector<double>& scores : scores_) {
    for (size_t c = 0; c < peaks.size(); ++c) peaks[c] = std::fmax(peaks[c], scores[c]);
  }
  std::vector<int64_t> classes(peaks.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, {},
                           [&](int64_t c) { return std::isnan(peaks[c]) ? 0 : -peaks[c]; });
  classes.resize(std::min(classes.size(), std::size(kScoreColours)));
  std::ranges::sort(classes);
  return classes;
}

std::string ScoreTrack::ClassName(int64_t index) const {
  if (output_.labels.size() == scores_[0].size()) return output_.labels[index];
  return scores_[0].size() == 1 ? output_.name : fmt::format("[{}]", index);
}

std::vector<std::vector<std::string>> ScoreTrack::Table() const {
  const std::vector<int64_t> classes = ShownClasses();
  std::vector<std::vector<std::string>> rows = {{"seconds"}};
  for (const int64_t c : classes) rows[0].push_back(ClassName(c));
  for (size_t i = 0; i < times_.size(); ++i) {
    rows.push_back({fmt::format("{:.3f}", times_[i])});
    for (const int64_t c : classes) rows.back().push_back(fmt::format("{:.4f}", scores_[i][c]));
  }
  return rows;
}

Html ScoreTrack::Plot(const Sound& sound) const {
  const std::vector<int64_t> classes = ShownClasses();
  double low = 0, high = 1;
  for (const std::vector<double>& scores : scores_) {
    for (const int64_t c : classes) {
      if (!std::isfinite(scores[c])) continue;
      low = std::min(low, scores[c]);
      high = std::max(high, scores[c]);
    }
  }
  const double seconds = times_.back();
  Html plot(R"(<path d="M0 0V{}H{}" fill="none" stroke="#888"/><path d="{}" stroke="#888"/>)",
            kScoresHeight, kPlotWidth, WavePath(sound, seconds));
  const auto add_text = [&](double x, double y, const char* anchor, const char* colour,
                            const std::string& text) {
    plot += Html(R"(<text x="{}" y="{}" text-anchor="{}" fill="{}">{}</text>)", x, y, anchor,
                 colour, text);
  };
  for (int step = 0; step <= 4; ++step) {
    add_text(-6, kScoresHeight * (4 - step) / 4 + 4, "end", "#888",
             fmt::format("{:.3g}", low + (high - low) * step / 4));
    add_text(kPlotWidth * step / 4, kWaveMiddle + kWaveHeight + 16, "middle", "#888",
             fmt::format("{:.2f} s", seconds * step / 4));
  }
  for (size_t k = 0; k < classes.size(); ++k) {
    std::string points;
    for (size_t i = 0; i < times_.size(); ++i) {
      const double score = scores_[i][classes[k]];
      if (!std::isfinite(score)) continue;
      points += fmt::format("{:.1f},{:.1f} ", kPlotWidth * times_[i] / seconds,
                            kScoresHeight * (high - score) / (high - low));
    }
    plot += Html(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)", points,
                 std::string(kScoreColours[k]));
    add_text(kPlotWidth + 12, 12 + 18.0 * k, "start", kScoreColours[k], ClassName(classes[k]));
  }
  return Html(R"(<svg viewBox="-50 -10 1100 380" font-size="13" role="img" )"
              R"(aria-label="Scores over time">{}</svg>)",
              plot);
}

}  // namespace ingot::eval
