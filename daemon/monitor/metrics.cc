#include "daemon/monitor/metrics.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot {
namespace {

std::string SampleLine(std::string_view name, std::string_view suffix, std::string_view labels,
                       double value) {
  if (labels.empty()) return fmt::format("{}{} {}\n", name, suffix, value);
  return fmt::format("{}{}{{{}}} {}\n", name, suffix, labels, value);
}

}  // namespace

Metrics::Series& Metrics::SeriesOf(const Metric& metric, std::string_view type,
                                   const Labels& labels) {
  std::string written;
  for (const auto& [name, value] : labels) {
    written += fmt::format("{}{}=\"{}\"", written.empty() ? "" : ",", name, value);
  }
  return families_.try_emplace(metric.name, Family{metric.help, type})
      .first->second.series[written];
}

void Metrics::AddToCounter(const Metric& metric, const Labels& labels, double amount) {
  const std::lock_guard lock(mutex_);
  SeriesOf(metric, "counter", labels).value += amount;
}

void Metrics::SetGauge(const Metric& metric, const Labels& labels, double value) {
  const std::lock_guard lock(mutex_);
  SeriesOf(metric, "gauge", labels).value = value;
}

void Metrics::ObserveSeconds(const Metric& metric, const Labels& labels, double seconds) {
  const std::lock_guard lock(mutex_);
  Series& series = SeriesOf(metric, "histogram", labels);
  series.value += seconds;
  ++series.buckets[std::lower_bound(kBounds.begin(), kBounds.end(), seconds) - kBounds.begin()];
}

std::string Metrics::Text() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, family] : families_) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.help, family.type);
    for (const auto& [labels, series] : family.series) {
      if (family.type != "histogram") {
        text += SampleLine(name, "", labels, series.value);
        continue;
      }
      double count = 0;
      for (size_t i = 0; i < series.buckets.size(); ++i) {
        count += static_cast<double>(series.buckets[i]);
        const std::string bound = i < kBounds.size() ? fmt::to_string(kBounds[i]) : "+Inf";
        text += SampleLine(name, "_bucket",
                           fmt::format("{}{}le=\"{}\"", labels, labels.empty() ? "" : ",", bound),
                           count);
      }
      text += SampleLine(name, "_sum", labels, series.value);
      text += SampleLine(name, "_count", labels, count);
    }
  }
  return text;
}

}  // namespace ingot
