#include "daemon/monitor/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/text_serializer.h>

namespace ingot {

void Metrics::AddToCounter(const Metric& metric, const Labels& labels, double amount) {
  auto& family = prometheus::BuildCounter().Name(metric.name).Help(metric.help).Register(registry_);
  family.Add(labels).Increment(amount);
}

void Metrics::SetGauge(const Metric& metric, const Labels& labels, double value) {
  auto& family = prometheus::BuildGauge().Name(metric.name).Help(metric.help).Register(registry_);
  family.Add(labels).Set(value);
}

void Metrics::ObserveSeconds(const Metric& metric, const Labels& labels, double seconds) {
  const prometheus::Histogram::BucketBoundaries bounds = {
      0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800};
  auto& family =
      prometheus::BuildHistogram().Name(metric.name).Help(metric.help).Register(registry_);
  family.Add(labels, bounds).Observe(seconds);
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace ingot
