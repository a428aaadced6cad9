#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "daemon/tuning/search/space.h"

namespace ingot::tuning {

enum class Strategy : uint8_t { kGuided, kRandom };

// Decides which of one kernel's schedules to measure next. Several batches may be out at once. The
// same seed and the same calls give the same answers. Not thread-safe.
class Search {
 public:
  // Whether a point is worth a trial. Asked at most once per point, and costs no trial, so this is
  // the place to refuse what does not fit or gives the same code as another.
  using Admit = std::function<bool(const Point&)>;

  Search(Space space, Strategy strategy, uint64_t seed);

  const Space& space() const { return space_; }

  // Has `point` proposed before any that the search picks itself.
  void Suggest(Point point);
  // Up to `count` points that were never proposed or observed. Fewer only if there are no more.
  std::vector<Point> Propose(int count, const Admit& admit);
  // `cost` is in any unit, and infinite for a failure.
  void Observe(const Point& point, double cost);

 private:
  // Adds `point` to `batch` if it is new and admitted.
  bool Offer(const Point& point, const Admit& admit, std::vector<Point>& batch);
  void ProposeAtRandom(size_t count, const Admit& admit, std::vector<Point>& batch);
  void ProposeByModel(size_t count, const Admit& admit, std::vector<Point>& batch);
  // Untried points around the best of `ranked`, and others at random.
  std::vector<Point> Pool(const std::vector<std::pair<double, Point>>& ranked);
  bool IsExhausted() const { return seen_.size() == space_.size(); }
  Point RandomUnseen();

  Space space_;
  Strategy strategy_;
  std::mt19937_64 random_;
  std::deque<Point> suggestions_;
  std::set<Point> seen_;
  std::set<Point> pending_;  // Proposed, but not observed.
  std::map<Point, double> costs_;
};

}  // namespace ingot::tuning
