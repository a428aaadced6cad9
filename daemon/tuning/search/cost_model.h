#pragma once

#include <vector>

#include "daemon/tuning/search/space.h"

namespace ingot::tuning {

// Predicts the costs of a fixed list of points from those of some of them: a Gaussian process in
// which two schedules are the more alike the more knobs they share or nearly share. It needs no
// training and no features, and it knows what it does not know.
//
// Costs should be scaled to a mean of 0 and a variance of 1. Each update adds one row to a Cholesky
// factor, and takes time in proportion to the points times the updates so far.
class CostModel {
 public:
  CostModel(const Space& space, std::vector<Point> points);

  const std::vector<Point>& points() const { return points_; }

  void Observe(size_t index, double cost);
  // For a point that is about to be measured: makes those like it less uncertain, and so less
  // attractive, without moving any prediction.
  void Anticipate(size_t index) { Observe(index, means_[index]); }

  // A cost that the point may well reach.
  double Optimistic(size_t index) const;

 private:
  double Likeness(const Point& a, const Point& b) const;

  std::vector<Point> points_;
  std::vector<std::vector<double>> likeness_;  // By knob and distance between positions.
  std::vector<double> means_;
  std::vector<double> variances_;
  std::vector<std::vector<double>> factor_;  // One row per update, one column per point.
};

}  // namespace ingot::tuning
