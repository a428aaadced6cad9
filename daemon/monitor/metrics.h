#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

// Names a family of series. Both texts must outlive the Metrics.
struct Metric {
  std::string_view name;
  std::string_view help;
};

// Numbers in Prometheus's text format. Whoever may read them sees all of them, so a label never
// holds a team's name or a user's text. Thread-safe.
class Metrics {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

  void AddToCounter(const Metric& metric, const Labels& labels, double amount = 1);
  void SetGauge(const Metric& metric, const Labels& labels, double value);
  // Into a histogram.
  void ObserveSeconds(const Metric& metric, const Labels& labels, double seconds);

  std::string Text() const;

 private:
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,   0.25,
                                         0.5,   1.0,    2.5,   5.0,  15.0,  60.0, 300.0, 1800.0};
  struct Series {
    double value = 0;  // Of a histogram, the sum.
    std::array<int64_t, kBounds.size() + 1> buckets{};
  };
  struct Family {
    std::string_view help;
    std::string_view type;
    std::map<std::string, Series> series;  // By their labels, as written.
  };

  Series& SeriesOf(const Metric& metric, std::string_view type, const Labels& labels);

  mutable std::mutex mutex_;
  std::map<std::string_view, Family> families_;
};

}  // namespace ingot
