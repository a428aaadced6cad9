#include "daemon/tuning/search/search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "daemon/tuning/search/cost_model.h"

namespace ingot::tuning {
namespace {

// The model learns from this many of the best results, which bounds its time.
constexpr size_t kMostObservations = 160;
constexpr size_t kMostAnticipated = 32;
constexpr size_t kLeadersToVary = 5;
constexpr size_t kRandomPointsInPool = 256;

// Each cost's rank, scaled to a mean of 0 and a variance of 1. Ranks, since what matters is the
// order among the good, and not how bad the bad are. `ranked` is sorted.
std::vector<double> ScaledRanks(const std::vector<std::pair<double, Point>>& ranked) {
  std::vector<double> scaled;
  const auto count = static_cast<double>(ranked.size());
  for (size_t first = 0, end = 0; first < ranked.size(); first = end) {
    while (end < ranked.size() && ranked[end].first == ranked[first].first) ++end;
    const double middle = static_cast<double>(first + end) / 2;
    scaled.resize(end, (middle / count - 0.5) * std::sqrt(12.0));
  }
  return scaled;
}

}  // namespace

Search::Search(Space space, Strategy strategy, uint64_t seed)
    : space_(std::move(space)), strategy_(strategy), random_(seed) {}

void Search::Suggest(Point point) { suggestions_.push_back(std::move(point)); }

void Search::Observe(const Point& point, double cost) {
  seen_.insert(point);
  pending_.erase(point);
  costs_[point] = cost;
}

bool Search::Offer(const Point& point, const Admit& admit, std::vector<Point>& batch) {
  if (!seen_.insert(point).second || !admit(point)) return false;
  pending_.insert(point);
  batch.push_back(point);
  return true;
}

std::vector<Point> Search::Propose(int count, const Admit& admit) {
  std::vector<Point> batch;
  for (; batch.size() < count && !suggestions_.empty(); suggestions_.pop_front()) {
    Offer(suggestions_.front(), admit, batch);
  }
  if (strategy_ == Strategy::kRandom || costs_.empty()) ProposeAtRandom(count, admit, batch);
  while (batch.size() < count && !IsExhausted()) ProposeByModel(count, admit, batch);
  return batch;
}

Point Search::RandomUnseen() {
  auto index = static_cast<int64_t>(random_() % space_.size());
  // A few more draws keep the choice even. Walking on ends the search for the last few points.
  constexpr int kDraws = 16;
  for (int draw = 0; seen_.contains(space_.At(index)); ++draw) {
    index = static_cast<int64_t>((draw < kDraws ? random_() : index + 1) % space_.size());
  }
  return space_.At(index);
}

void Search::ProposeAtRandom(size_t count, const Admit& admit, std::vector<Point>& batch) {
  while (batch.size() < count && !IsExhausted()) Offer(RandomUnseen(), admit, batch);
}

std::vector<Point> Search::Pool(const std::vector<std::pair<double, Point>>& ranked) {
  std::set<Point> pool;
  for (size_t i = 0; i < std::min(ranked.size(), kLeadersToVary); ++i) {
    for (Point& point : space_.Neighbours(ranked[i].second)) {
      if (!seen_.contains(point)) pool.insert(std::move(point));
    }
  }
  // From one result the model can only tell what is far from it. If that is the default, what is
  // near it is the better bet.
  if (ranked.size() > 1 || pool.empty()) {
    const size_t draws = std::min<size_t>(kRandomPointsInPool, space_.size() - seen_.size());
    for (size_t i = 0; i < draws; ++i) pool.insert(RandomUnseen());
  }
  std::vector<Point> shuffled(pool.begin(), pool.end());
  for (size_t i = shuffled.size(); i > 1; --i) std::swap(shuffled[i - 1], shuffled[random_() % i]);
  return shuffled;
}

void Search::ProposeByModel(size_t count, const Admit& admit, std::vector<Point>& batch) {
  std::vector<std::pair<double, Point>> ranked;
  for (const auto& [point, cost] : costs_) ranked.emplace_back(cost, point);
  std::sort(ranked.begin(), ranked.end());
  ranked.resize(std::min(ranked.size(), kMostObservations));

  // The model's points are the pool, then the results, then those that are being measured.
  std::vector<Point> points = Pool(ranked);
  const size_t pool_size = points.size();
  for (const auto& [cost, point] : ranked) points.push_back(point);
  points.insert(points.end(), pending_.begin(),
                std::next(pending_.begin(), std::min(pending_.size(), kMostAnticipated)));
  CostModel model(space_, std::move(points));
  size_t next = pool_size;
  for (const double cost : ScaledRanks(ranked)) model.Observe(next++, cost);
  while (next < model.points().size()) model.Anticipate(next++);

  std::vector<size_t> open(pool_size);
  for (size_t i = 0; i < pool_size; ++i) open[i] = i;
  while (batch.size() < count && !open.empty()) {
    std::stable_sort(open.begin(), open.end(),
                     [&](size_t a, size_t b) { return model.Optimistic(a) < model.Optimistic(b); });
    const auto taken = std::find_if(open.begin(), open.end(), [&](size_t index) {
      return Offer(model.points()[index], admit, batch);
    });
    if (taken == open.end()) return;
    model.Anticipate(*taken);
    open.erase(open.begin(), taken + 1);
  }
}

}  // namespace ingot::tuning
