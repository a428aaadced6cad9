#include "daemon/tuning/search/cost_model.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace ingot::tuning {
namespace {

// How alike two schedules are whose one different knob is at its two ends.
constexpr double kLikenessOfExtremes = 0.5;
// Neighbouring choices are not quite alike either: one tile size may divide the layer and the next
// not.
constexpr double kLikenessOfNeighbours = 0.9;
constexpr double kNoiseVariance = 0.02;
constexpr double kDeviationsOfOptimism = 1.0;

}  // namespace

CostModel::CostModel(const Space& space, std::vector<Point> points)
    : points_(std::move(points)), means_(points_.size(), 0), variances_(points_.size(), 1) {
  for (const Knob& knob : space.knobs()) {
    std::vector<double>& by_distance = likeness_.emplace_back(1, 1.0);
    const auto farthest = static_cast<double>(knob.choices.size() - 1);
    for (int distance = 1; distance <= farthest; ++distance) {
      by_distance.push_back(
          kLikenessOfNeighbours *
          std::pow(kLikenessOfExtremes / kLikenessOfNeighbours, distance / farthest));
    }
  }
}

double CostModel::Likeness(const Point& a, const Point& b) const {
  double likeness = 1;
  for (size_t k = 0; k < a.size(); ++k) likeness *= likeness_[k][std::abs(a[k] - b[k])];
  return likeness;
}

void CostModel::Observe(size_t index, double cost) {
  const size_t count = points_.size();
  std::vector<double> row(count);
  double* const covariances = row.data();
  for (size_t i = 0; i < count; ++i) covariances[i] = Likeness(points_[i], points_[index]);
  for (const std::vector<double>& earlier : factor_) {
    const double* const explained = earlier.data();
    const double weight = explained[index];
    for (size_t i = 0; i < count; ++i) covariances[i] -= weight * explained[i];
  }
  const double deviation = std::sqrt(variances_[index] + kNoiseVariance);
  const double surprise = (cost - means_[index]) / deviation;
  for (size_t i = 0; i < count; ++i) {
    row[i] /= deviation;
    means_[i] += row[i] * surprise;
    variances_[i] = std::max(0.0, variances_[i] - row[i] * row[i]);
  }
  factor_.push_back(std::move(row));
}

double CostModel::Optimistic(size_t index) const {
  return means_[index] - kDeviationsOfOptimism * std::sqrt(variances_[index]);
}

}  // namespace ingot::tuning
