#pragma once

#include <prometheus/registry.h>

#include <map>
#include <string>

namespace ingot {

// Names a family of series.
struct Metric {
  const char* name;
  const char* help;
};

// Numbers for Prometheus. Whoever may read them sees all of them, so a label never holds a team's
// name or a user's text. Thread-safe.
class Metrics {
 public:
  using Labels = std::map<std::string, std::string>;

  void AddToCounter(const Metric& metric, const Labels& labels, double amount = 1);
  void SetGauge(const Metric& metric, const Labels& labels, double value);
  // Into a histogram.
  void ObserveSeconds(const Metric& metric, const Labels& labels, double seconds);

  std::string Text() const;

 private:
  prometheus::Registry registry_;
};

}  // namespace ingot
