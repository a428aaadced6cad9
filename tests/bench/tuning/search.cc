// Compares the guided search with the random one, on real kernels on this machine's CPU. Neither
// starts from the default or from a record. Each program is measured once, for all searches. The
// best of many noisy times is too good, so the finalists are timed again, side by side.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>
#include <span>

#include "daemon/tuning/search/search.h"
#include "devices/load/load.h"
#include "driver/stages.h"
#include "driver/trials.h"
#include "passes/import/import.h"
#include "support/flags/flags.h"

namespace ingot::tuning {
namespace {

constexpr int kSeeds = 5;
constexpr int kGuidedTrials = 100;
constexpr int kRandomTrials = 300;
constexpr int kRoundsInSearch = 5;
constexpr double kRoundNanoseconds = 3e6;
constexpr int kFinalists = 3;
constexpr int kFinalRounds = 40;
constexpr size_t kLeastPrograms = 2000;
constexpr int kGuidedBatch = 8;
constexpr int kRandomBatch = 50;  // It learns nothing, so larger programs only save time.

struct TrialFolder final : FileSink {
  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    AtomicFile file(folder / name);
    produce([&](std::string_view piece) { file.Append(piece); });
    file.Commit();
  }

  TempDir folder;
};

// The costs of one kernel's schedules, as ratios to the default's in the same program.
class Landscape {
 public:
  Landscape(const TrialMaker& maker, size_t kernel)
      : maker_(maker), kernel_(kernel), space_(maker.outline().kernels[kernel].knobs) {}

  size_t measured() const { return costs_.size(); }

  // How many different programs the schedules come to.
  size_t CountPrograms() {
    std::set<std::string> programs;
    for (int64_t index = 0; index < space_.size(); ++index) {
      programs.insert(FingerprintOf(space_.At(index)));
    }
    programs.erase("");
    return programs.size();
  }

  // The least of `rounds` times of each, as a ratio to the default's.
  std::vector<double> Time(std::vector<Point> points, int rounds) const {
    points.push_back(space_.Preferred());
    const std::unique_ptr<Runner> runner = Load(points);
    std::vector<Tensor> inputs;
    for (const auto& [type, bytes] : maker_.PortsOf(kernel_).inputs)
      inputs.emplace_back(type, bytes);
    std::vector<double> least(points.size(), HUGE_VAL);
    int repeats = 2;
    for (int turn = 0; turn < rounds * points.size(); ++turn) {
      const int index = turn % static_cast<int>(points.size());
      runner->Select(index);
      for (int i = 0; i < inputs.size(); ++i) runner->SetInput(i, inputs[i]);
      for (const int64_t run : runner->Run(repeats).runs) {
        least[index] = std::min(least[index], static_cast<double>(run));
      }
      repeats = 2 + static_cast<int>(kRoundNanoseconds / std::ranges::min(least));
    }
    for (double& time : least) time /= least.back();
    least.pop_back();
    return least;
  }

  // The best few schedules that a search finds. As in a job, schedules that do not fit or that
  // repeat another's code take no trial.
  std::vector<Point> BestOf(Strategy strategy, int trials, uint64_t seed) {
    Search search(space_, strategy, seed);
    std::set<std::string> seen;
    const auto admit = [&](const Point& point) {
      return !FingerprintOf(point).empty() && seen.insert(FingerprintOf(point)).second;
    };
    const int size = strategy == Strategy::kGuided ? kGuidedBatch : kRandomBatch;
    std::multimap<double, Point> ranked;
    for (int done = 0; done < trials; done += size) {
      const std::vector<Point> batch = search.Propose(std::min(size, trials - done), admit);
      Measure(batch);
      for (const Point& point : batch) {
        search.Observe(point, costs_.at(FingerprintOf(point)));
        ranked.emplace(costs_.at(FingerprintOf(point)), point);
      }
    }
    std::vector<Point> best;
    for (const auto& [cost, point] : ranked) best.push_back(point);
    best.resize(kFinalists, best.at(0));
    return best;
  }

 private:
  // Empty if the schedule is refused.
  const std::string& FingerprintOf(const Point& point) {
    const auto [entry, is_new] = fingerprints_.try_emplace(point);
    if (!is_new) return entry->second;
    if (const auto candidate = maker_.Lower(kernel_, space_.ScheduleOf(point))) {
      entry->second = candidate->fingerprint;
    }
    return entry->second;
  }

  std::unique_ptr<Runner> Load(const std::vector<Point>& points) const {
    TrialFolder out;
    std::vector<CompiledModel> models;
    for (const Point& point : points) {
      const std::string name = fmt::format("trial{}", models.size());
      maker_.Package(kernel_, space_.ScheduleOf(point), name, out);
      models.push_back(CompiledModel::Load(out.folder.path(), name));
    }
    return LoadRunner(std::move(models), {.device = "host"});
  }

  void Measure(const std::vector<Point>& batch) {
    std::vector<Point> points;
    std::copy_if(batch.begin(), batch.end(), std::back_inserter(points),
                 [&](const Point& point) { return !costs_.contains(FingerprintOf(point)); });
    if (points.empty()) return;
    const std::vector<double> ratios = Time(points, kRoundsInSearch);
    for (size_t i = 0; i < points.size(); ++i) costs_[FingerprintOf(points[i])] = ratios[i];
  }

  const TrialMaker& maker_;
  const size_t kernel_;
  const Space space_;
  std::map<Point, std::string> fingerprints_;
  std::map<std::string, double> costs_;
};

struct Contest {
  Path model;
  std::string target = "x86-64-v3";
  std::vector<std::string> kernels;
  int random_seeds = kSeeds;
};

double MedianOf(std::span<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void CompareOn(Landscape& landscape, int random_seeds) {
  std::vector<Point> finalists;
  for (int seed = 1; seed <= kSeeds + random_seeds; ++seed) {
    std::ranges::copy(seed <= kSeeds ? landscape.BestOf(Strategy::kGuided, kGuidedTrials, seed)
                                     : landscape.BestOf(Strategy::kRandom, kRandomTrials, seed),
                      std::back_inserter(finalists));
  }
  const std::vector<double> times = landscape.Time(finalists, kFinalRounds);
  std::vector<double> ratios;  // Each search's best.
  for (size_t first = 0; first < times.size(); first += kFinalists) {
    ratios.push_back(std::ranges::min(std::span(times).subspan(first, kFinalists)));
  }
  const double guided = MedianOf(std::span(ratios).first(kSeeds));
  const double random = MedianOf(std::span(ratios).subspan(kSeeds));
  fmt::print("  {} measured; {} random {:.3f}, {} guided {:.3f} ({:+.1f}%)\n", landscape.measured(),
             kRandomTrials, random, kGuidedTrials, guided, 100 * (guided / random - 1));
}

void CompareSearches(const Contest& contest) {
  std::vector<Diagnostic> notes;
  const TrialMaker maker(Import(MapFile(contest.model), {}, notes),
                         {.target = contest.target, .api = {.weights = WeightsForm::kIncbin}});
  fmt::print("The median of the seeds' best, as a ratio to the default's time.\n");
  for (size_t number = 0; number < maker.outline().kernels.size(); ++number) {
    const KernelOutline& kernel = maker.outline().kernels[number];
    const bool is_chosen = std::ranges::count(contest.kernels, std::to_string(number)) > 0;
    const int64_t schedules = Space(kernel.knobs).size();
    if (contest.kernels.empty() ? schedules <= kLeastPrograms : !is_chosen) continue;
    Landscape landscape(maker, number);
    const size_t programs = landscape.CountPrograms();
    fmt::print("{}: {}\n  {} schedules, {} different programs\n", number,
               std::ranges::max(kernel.identity.operations, {}, &std::string::size), schedules,
               programs);
    std::fflush(stdout);
    if (is_chosen) CompareOn(landscape, contest.random_seeds);
  }
}

}  // namespace
}  // namespace ingot::tuning

int main(int argc, char** argv) try {
  ingot::tuning::Contest contest;
  std::vector<ingot::CommandSyntax> syntax = {
      {"", "Compares the guided search with the random one."}};
  syntax[0].flags.Add("MODEL", "", "A TFLite or ONNX file", &contest.model).Required();
  syntax[0].flags.Add("-t,--target", "TARGET", "One that this CPU runs (default: x86-64-v3)",
                      &contest.target);
  syntax[0].flags.Add(
      "--kernel", "N",
      "One to search; may be repeated. Without any, lists those with over 2000 schedules",
      &contest.kernels);
  syntax[0].flags.Add("--random-seeds", "N",
                      "Random searches, which take most of the time (default: 5)",
                      &contest.random_seeds);
  if (ingot::ParseCommandLine("tuning_search_bench", syntax, argc, argv)) {
    ingot::tuning::CompareSearches(contest);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
