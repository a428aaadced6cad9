#pragma once

#include <cstdint>
#include <vector>

#include "codegen/loops/emitter.h"

namespace ingot::tuning {

// A schedule, as the position of its choice for each knob.
using Point = std::vector<int>;

// Every combination of some knobs' choices.
class Space {
 public:
  // Sorts each knob's choices, so that neighbouring positions are alike.
  explicit Space(std::vector<Knob> knobs);

  const std::vector<Knob>& knobs() const { return knobs_; }
  int64_t size() const { return size_; }

  // Points are numbered from 0 to size() - 1.
  Point At(int64_t index) const;
  int64_t IndexOf(const Point& point) const;

  Settings ScheduleOf(const Point& point) const;
  // Each knob takes its choice nearest to `schedule`'s, or its preferred one if that has none.
  Point Nearest(const Settings& schedule) const;
  Point Preferred() const { return Nearest({}); }

  // The points that differ from `point` in one knob.
  std::vector<Point> Neighbours(const Point& point) const;

 private:
  std::vector<Knob> knobs_;
  int64_t size_ = 1;
};

}  // namespace ingot::tuning
