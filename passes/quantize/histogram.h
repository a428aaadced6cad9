#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot::quantize {

// Real numbers from `low` to `high`. Always includes zero, which must be exact.
struct Range {
  double low = 0, high = 0;
};

// How a tensor's values were spread over all samples.
class Histogram {
 public:
  // Adds `total` values from `low` to `high`. `counts` divides that span equally, and leaves out
  // exact zeros.
  void Add(double low, double high, std::span<const int32_t> counts, int64_t total);

  Range Extremes() const { return extremes_; }
  // Leaves out the lowest and the highest (100 - `percentile`) percent.
  Range Percentile(double percentile) const;
  // The range for `steps` steps that gives the least squared error, of clipping and of rounding.
  Range LeastError(double steps) const;

 private:
  static constexpr int kBins = 4096;

  double width() const { return 2 * limit_ / kBins; }
  double Centre(int bin) const { return (bin + 0.5) * width() - limit_; }
  double SquaredError(Range range, double steps) const;

  Range extremes_;
  double total_ = 0;
  // The bins span -limit_ to limit_. That is a power of two, so that widening only joins bins.
  double limit_ = 0;
  std::vector<double> counts_ = std::vector<double>(kBins);
};

}  // namespace ingot::quantize
