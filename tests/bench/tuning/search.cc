// Compares the guided search with the random one, on real kernels on this machine's CPU. Neither
// starts from the default or from a record. Each schedule is measured once, for all searches.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>

#include "client/runner/runner.h"
#include "daemon/pipeline/stages.h"
#include "daemon/tuning/jobs/workload.h"
#include "daemon/tuning/search/search.h"
#include "passes/import/import.h"
#include "support/flags/flags.h"

namespace ingot::tuning {
namespace {

constexpr int kSeeds = 5;
constexpr int kGuidedTrials = 100;
constexpr int kRandomTrials = 300;
constexpr int kGuidedBatch = 8;
constexpr int kRandomBatch = 50;  // It learns nothing, so larger programs only save time.

// The costs of one kernel's schedules, as ratios to the default's in the same program.
class Landscape {
 public:
  Landscape(const Workload& workload, const TunableKernel& kernel)
      : workload_(workload), kernel_(kernel), space_(kernel.knobs) {}

  size_t measured() const { return costs_.size(); }

  // The best cost that a search finds. As in a job, schedules that do not fit or that repeat
  // another's code take no trial.
  double BestOf(Strategy strategy, int trials, uint64_t seed) {
    Search search(space_, strategy, seed);
    std::set<std::string> seen;
    const auto admit = [&](const Point& point) {
      return !FingerprintOf(point).empty() && seen.insert(FingerprintOf(point)).second;
    };
    const int size = strategy == Strategy::kGuided ? kGuidedBatch : kRandomBatch;
    double best = HUGE_VAL;
    for (int done = 0; done < trials; done += size) {
      const std::vector<Point> batch = search.Propose(std::min(size, trials - done), admit);
      Measure(batch);
      for (const Point& point : batch) {
        search.Observe(point, costs_.at(FingerprintOf(point)));
        best = std::min(best, costs_.at(FingerprintOf(point)));
      }
    }
    return best;
  }

 private:
  // Empty if the schedule is refused.
  const std::string& FingerprintOf(const Point& point) {
    const auto [entry, is_new] = fingerprints_.try_emplace(point);
    if (!is_new) return entry->second;
    if (const auto candidate = workload_.Lower(kernel_, space_.ScheduleOf(point))) {
      entry->second = candidate->fingerprint;
    }
    return entry->second;
  }

  std::unique_ptr<Runner> Load(const std::vector<Point>& points) const {
    const TempDir folder;
    std::vector<CompiledModel> models;
    for (const Point& point : points) {
      const Contestant contestant = workload_.Lower(kernel_, space_.ScheduleOf(point))
                                        ->Package(fmt::format("trial{}", models.size()));
      for (const auto& [path, blob] : contestant.files)
        WriteFile(folder / path, blob.Load().view());
      models.push_back(CompiledModel::Load(folder.path(), contestant.name));
    }
    return LoadRunner(std::move(models), {.device = "host"});
  }

  void Measure(const std::vector<Point>& batch) {
    constexpr int kRounds = 5, kRepeats = 8;
    std::vector<Point> points = {space_.Preferred()};
    std::copy_if(batch.begin(), batch.end(), std::back_inserter(points),
                 [&](const Point& point) { return !costs_.contains(FingerprintOf(point)); });
    if (points.size() == 1) return;
    const std::unique_ptr<Runner> runner = Load(points);
    const std::vector<Tensor> inputs = workload_.ExerciseOf(kernel_).inputs;
    std::vector<double> least(points.size(), HUGE_VAL);
    for (int turn = 0; turn < kRounds * points.size(); ++turn) {
      const int index = turn % static_cast<int>(points.size());
      runner->Select(index);
      for (int i = 0; i < inputs.size(); ++i) runner->SetInput(i, inputs[i]);
      for (const int64_t run : runner->Run(kRepeats).runs) {
        least[index] = std::min(least[index], static_cast<double>(run));
      }
    }
    for (size_t i = 1; i < points.size(); ++i)
      costs_[FingerprintOf(points[i])] = least[i] / least[0];
  }

  const Workload& workload_;
  const TunableKernel& kernel_;
  const Space space_;
  std::map<Point, std::string> fingerprints_;
  std::map<std::string, double> costs_;
};

double MedianBest(Landscape& landscape, Strategy strategy, int trials) {
  std::vector<double> bests;
  for (int seed = 1; seed <= kSeeds; ++seed)
    bests.push_back(landscape.BestOf(strategy, trials, seed));
  std::sort(bests.begin(), bests.end());
  return bests[kSeeds / 2];
}

void CompareSearches(const Path& path, const std::string& target, int kernels) {
  std::vector<Diagnostic> notes;
  const Workload workload(Import(MapFile(path), {}, notes), {.target = target, .incbin = true});
  fmt::print("Median best of {} seeds, as a ratio to the default's time.\n", kSeeds);
  for (const TunableKernel& kernel : workload.kernels()) {
    const int64_t schedules = Space(kernel.knobs).size();
    if (schedules <= 2000 || kernels-- <= 0) continue;
    Landscape landscape(workload, kernel);
    const double random = MedianBest(landscape, Strategy::kRandom, kRandomTrials);
    const double guided = MedianBest(landscape, Strategy::kGuided, kGuidedTrials);
    fmt::print("{}\n  {} schedules, {} measured; {} random {:.3f}, {} guided {:.3f} ({:+.1f}%)",
               kernel.description.operations(1), schedules, landscape.measured(), kRandomTrials,
               random, kGuidedTrials, guided, 100 * (guided / random - 1));
    constexpr int kFewTrials = 32;
    fmt::print("; after {}: random {:.3f}, guided {:.3f}\n", kFewTrials,
               MedianBest(landscape, Strategy::kRandom, kFewTrials),
               MedianBest(landscape, Strategy::kGuided, kFewTrials));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace ingot::tuning

int main(int argc, char** argv) try {
  ingot::Path model;
  std::string target = "x86-64-v3";
  int kernels = 5;
  std::vector<ingot::CommandSyntax> syntax = {
      {"", "Compares the guided search with the random one."}};
  syntax[0].flags.Add("MODEL", "", "A TFLite or ONNX file", &model).Required();
  syntax[0].flags.Add("-t,--target", "TARGET", "One that this CPU runs (default: x86-64-v3)",
                      &target);
  syntax[0].flags.Add("--kernels", "N", "How many of those with over 2000 schedules (default: 5)",
                      &kernels);
  if (ingot::ParseCommandLine("tuning_search_bench", syntax, argc, argv)) {
    ingot::tuning::CompareSearches(model, target, kernels);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
