#include "passes/quantize/histogram.h"

#include <algorithm>
#include <cmath>

namespace ingot::quantize {

void Histogram::Add(double low, double high, std::span<const int32_t> counts, int64_t total) {
  total_ += static_cast<double>(total);
  extremes_ = {std::min(extremes_.low, low), std::max(extremes_.high, high)};
  const double reach = std::max(-low, high);
  if (reach <= 0) return;
  if (limit_ == 0) limit_ = std::ldexp(2, std::ilogb(reach));
  for (; limit_ <= reach; limit_ *= 2) {
    std::vector<double> joined(kBins);
    for (int bin = 0; bin < kBins; ++bin) joined[kBins / 4 + bin / 2] += counts_[bin];
    counts_ = std::move(joined);
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    const double centre = low + (high - low) * (i + 0.5) / static_cast<double>(counts.size());
    counts_[std::clamp(static_cast<int>((centre + limit_) / width()), 0, kBins - 1)] += counts[i];
  }
}

Range Histogram::Percentile(double percentile) const {
  // From one end, where more than the allowed number of values have been passed.
  const auto edge = [&](int bin, int step, double extreme) {
    double allowed = total_ * (100 - percentile) / 100;
    if (allowed < 1) return extreme;
    for (; Centre(bin) * step < 0; bin += step) {
      allowed -= counts_[bin];
      if (allowed < 0) return Centre(bin) - step * width() / 2;
    }
    return 0.0;
  };
  const Range range{std::max(edge(0, 1, extremes_.low), extremes_.low),
                    std::min(edge(kBins - 1, -1, extremes_.high), extremes_.high)};
  // A tensor of nearly all zeros has its signal in the rest.
  return range.low == range.high ? extremes_ : range;
}

double Histogram::SquaredError(Range range, double steps) const {
  // Rounding errors are independent, and largely cancel in the next layer's sum. Clipped values lie
  // together and err one way, so they add up; and other inputs reach further than the samples did.
  constexpr double kClippingWeight = 16;
  const double step = (range.high - range.low) / steps;
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    if (counts_[bin] == 0) continue;
    const double clipped = Centre(bin) - std::clamp(Centre(bin), range.low, range.high);
    error += counts_[bin] * (kClippingWeight * clipped * clipped + step * step / 12);
  }
  return error;
}

Range Histogram::LeastError(double steps) const {
  constexpr int kCandidates = 64;
  Range best = extremes_;
  double least = SquaredError(best, steps);
  for (double Range::* end : {&Range::high, &Range::low, &Range::high}) {
    for (int i = kCandidates; i > 0 && extremes_.*end != 0; --i) {
      Range range = best;
      range.*end = extremes_.*end * i / kCandidates;
      const double error = SquaredError(range, steps);
      if (error < least) best = range;
      least = std::min(least, error);
    }
  }
  return best;
}

}  // namespace ingot::quantize
