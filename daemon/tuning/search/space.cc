#include "daemon/tuning/search/space.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ingot::tuning {

Space::Space(std::vector<Knob> knobs) : knobs_(std::move(knobs)) {
  for (Knob& knob : knobs_) {
    std::vector<int64_t>& choices = knob.choices;
    choices.push_back(knob.preferred);
    std::sort(choices.begin(), choices.end());
    choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
    size_ *= static_cast<int64_t>(choices.size());
  }
}

Point Space::At(int64_t index) const {
  Point point;
  for (const Knob& knob : knobs_) {
    const auto count = static_cast<int64_t>(knob.choices.size());
    point.push_back(static_cast<int>(index % count));
    index /= count;
  }
  return point;
}

int64_t Space::IndexOf(const Point& point) const {
  int64_t index = 0;
  for (size_t k = knobs_.size(); k-- > 0;) {
    index = index * static_cast<int64_t>(knobs_[k].choices.size()) + point[k];
  }
  return index;
}

Settings Space::ScheduleOf(const Point& point) const {
  Settings schedule;
  for (size_t k = 0; k < knobs_.size(); ++k) schedule[knobs_[k].name] = knobs_[k].choices[point[k]];
  return schedule;
}

Point Space::Nearest(const Settings& schedule) const {
  Point point;
  for (const Knob& knob : knobs_) {
    const auto found = schedule.find(knob.name);
    const auto wanted =
        static_cast<double>(found == schedule.end() ? knob.preferred : found->second);
    const auto miss = [&](int64_t choice) {
      return std::abs(static_cast<double>(choice) - wanted);
    };
    const auto nearest = std::min_element(knob.choices.begin(), knob.choices.end(),
                                          [&](int64_t a, int64_t b) { return miss(a) < miss(b); });
    point.push_back(static_cast<int>(nearest - knob.choices.begin()));
  }
  return point;
}

std::vector<Point> Space::Neighbours(const Point& point) const {
  std::vector<Point> neighbours;
  for (size_t k = 0; k < knobs_.size(); ++k) {
    for (int choice = 0; choice < knobs_[k].choices.size(); ++choice) {
      if (choice != point[k]) neighbours.emplace_back(point)[k] = choice;
    }
  }
  return neighbours;
}

}  // namespace ingot::tuning
