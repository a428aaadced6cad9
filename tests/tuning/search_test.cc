#include "daemon/tuning/search/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace ingot::tuning {
namespace {

// 2,560 schedules.
Space TileSpace() {
  return Space({{"rows", {1, 2, 3, 4, 5, 6, 8, 9, 12, 14}, 4},
                {"vectors", {1, 2, 3, 4}, 2},
                {"unroll", {1, 2, 4, 8}, 1},
                {"block", {8, 16, 32, 64, 128, 256, 512, 1024}, 64},
                {"prefetch", {0, 1}, 0}});
}

// Loads per product, spills, a remainder and a cache: knobs that interact as real ones do.
double TileCost(const Settings& s) {
  const auto rows = static_cast<double>(s.at("rows")),
             vectors = static_cast<double>(s.at("vectors"));
  const double spill = rows * vectors + vectors > 28 ? 2.5 : 1;
  const double waste = std::ceil(27 / rows) * rows / 27;
  const double cache =
      1 + 0.04 * std::abs(std::log2(static_cast<double>(s.at("block")) / vectors / 64));
  const double loop =
      1 + 0.2 / static_cast<double>(s.at("unroll")) + 0.01 * static_cast<double>(s.at("unroll"));
  return (1 + 1 / rows + 1 / vectors) * spill * waste * cache * loop *
         (s.at("prefetch") ? 0.96 : 1);
}

bool AdmitAll(const Point&) { return true; }

double BestAfter(Strategy strategy, int trials, uint64_t seed) {
  Search search(TileSpace(), strategy, seed);
  double best = HUGE_VAL;
  for (int done = 0; done < trials; done += 6) {
    for (const Point& point : search.Propose(6, AdmitAll)) {
      const double cost = TileCost(search.space().ScheduleOf(point));
      search.Observe(point, cost);
      best = std::min(best, cost);
    }
  }
  return best;
}

TEST(Space, NumbersEveryScheduleOnce) {
  const Space space = TileSpace();
  std::set<Settings> schedules;
  for (int64_t index = 0; index < space.size(); ++index) {
    EXPECT_EQ(space.IndexOf(space.At(index)), index);
    schedules.insert(space.ScheduleOf(space.At(index)));
  }
  EXPECT_EQ(schedules.size(), 2560);
}

TEST(Space, CarriesAnotherKernelsScheduleOver) {
  const Space space = TileSpace();
  EXPECT_EQ(
      space.ScheduleOf(space.Nearest({{"rows", 11}, {"block", 4096}, {"gone", 1}})),
      (Settings{{"rows", 12}, {"vectors", 2}, {"unroll", 1}, {"block", 1024}, {"prefetch", 0}}));
}

TEST(Search, GuidedBeatsThreeTimesAsManyRandomTrials) {
  int wins = 0;
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    if (BestAfter(Strategy::kGuided, 60, seed) < BestAfter(Strategy::kRandom, 180, seed)) ++wins;
  }
  EXPECT_GE(wins, 4);
}

TEST(Search, ProposesEachAdmittedPointOnceAndThenEnds) {
  for (const Strategy strategy : {Strategy::kGuided, Strategy::kRandom}) {
    Search search(Space({{"a", {1, 2, 3, 4, 5}, 1}, {"b", {1, 2, 3, 4, 5, 6}, 1}}), strategy, 7);
    std::multiset<Point> asked, proposed;
    const auto admit = [&](const Point& point) {
      asked.insert(point);
      return point[0] != 2;
    };
    for (std::vector<Point> batch; !(batch = search.Propose(4, admit)).empty();) {
      proposed.insert(batch.begin(), batch.end());
      search.Observe(batch[0], batch[0][1] == 3 ? HUGE_VAL : batch[0][0]);  // The rest stay out.
    }
    EXPECT_EQ(asked.size(), 30);
    EXPECT_EQ(proposed.size(), 24);
    EXPECT_EQ(std::set(proposed.begin(), proposed.end()).size(), 24);
  }
}

TEST(Search, StartsFromSuggestionsAndTheNeighboursOfTheDefault) {
  Search search(TileSpace(), Strategy::kGuided, 1);
  const Point standard = search.space().Preferred(), suggested = search.space().At(2000);
  search.Observe(standard, 1);
  search.Suggest(standard);
  search.Suggest(suggested);
  const std::vector<Point> batch = search.Propose(5, AdmitAll);
  const std::vector<Point> near = search.space().Neighbours(standard);
  ASSERT_EQ(batch.size(), 5);
  EXPECT_EQ(batch[0], suggested);
  for (int i = 1; i < 5; ++i) EXPECT_EQ(std::count(near.begin(), near.end(), batch[i]), 1);
}

}  // namespace
}  // namespace ingot::tuning
