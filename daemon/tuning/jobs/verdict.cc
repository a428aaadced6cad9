#include "daemon/tuning/jobs/verdict.h"

#include <algorithm>
#include <optional>
#include <utility>
#include "support/text.h"

namespace ingot::tuning {
namespace {

constexpr int kFinalRounds = 12;
constexpr size_t kMostFinalists = 2;
constexpr size_t kMostLayerNameBytes = 200;

struct Finalists {
  const KernelTuner* tuner;
  bool searched;
  std::vector<Record> leaders;  // From the search, best first.
};

std::vector<Record> LeadersOf(const Entrant& entrant, bool only_frugal) {
  const KernelTuner& tuner = *entrant.tuner;
  if (!entrant.searched) {
    const bool usable = tuner.inherited() && (!only_frugal || IsFrugal(*tuner.inherited()));
    return usable ? std::vector{*tuner.inherited()} : std::vector<Record>();
  }
  std::vector<Record> leaders = tuner.Leaders(kMostFinalists, only_frugal);
  if (leaders.size() > 1 && IsCounted(leaders[0].unit())) leaders.resize(1);
  return leaders;
}

// The model with each kernel's leader of this rank, or else with its default.
std::optional<Contestant> PackageRank(const Workload& workload, const std::vector<Finalists>& field,
                                      size_t rank) {
  std::map<size_t, Settings> schedules;
  for (const Finalists& finalists : field) {
    if (rank >= finalists.leaders.size()) continue;
    schedules[finalists.tuner->kernel().number] = SettingsOf(finalists.leaders[rank].schedule());
  }
  return workload.PackageWhole(schedules, fmt::format("finalist{}", rank + 1));
}

std::string ChangesOf(const Record& record) {
  std::vector<std::string> changes;
  for (const auto& [knob, choice] : SettingsOf(record.schedule())) {
    if (record.default_schedule().at(knob) == choice) continue;
    changes.push_back(fmt::format("{}={}", knob, choice));
  }
  return fmt::format("{}", fmt::join(changes, " "));
}

int64_t LeastOfLayer(const std::vector<Round>& rounds, size_t layer) {
  int64_t least = INT64_MAX;
  for (const Round& round : rounds) least = std::min(least, round.layers[layer]);
  return least;
}

class Judging {
 public:
  Judging(const Workload& workload, const DeviceAccess& access, std::chrono::milliseconds timeout)
      : workload_(workload), access_(access), timeout_(timeout) {
    for (const LayerOutline& layer : workload.layers()) {
      v1::TuningJob::Layer& row = verdict_.layers.emplace_back();
      row.set_nodes(Excerpt(layer.nodes, kMostLayerNameBytes));
      row.set_emitter(layer.emitter);
    }
  }

  Verdict Run(const std::vector<Entrant>& entrants) {
    const std::vector<Contestant> models = Enter(entrants);
    if (const std::optional<std::vector<Measurement>> results = RunWhole(models)) {
      ReadWhole(*results);
    } else {
      for (const Finalists& finalists : field_) RunAlone(finalists);
    }
    return std::move(verdict_);
  }

 private:
  // Chooses the finalists, and returns the models to compare, if a device has room for them.
  std::vector<Contestant> Enter(const std::vector<Entrant>& entrants) {
    for (const Entrant& entrant : entrants) {
      field_.push_back({entrant.tuner, entrant.searched, LeadersOf(entrant, false)});
    }
    const bool whole = workload_.has_separate_layers() && !workload_.layers().empty() &&
                       workload_.CopiesThatFit(workload_.weight_bytes()) > kMostFinalists;
    if (!whole) return {};
    std::optional<Contestant> standard = workload_.PackageWhole({}, "standard");
    if (!standard) return {};
    std::vector<Contestant> models = {std::move(*standard)};
    for (size_t rank = 0; HasRank(rank);) {
      if (std::optional<Contestant> model = PackageRank(workload_, field_, rank)) {
        models.push_back(std::move(*model));
        ++rank;
      } else if (rank > 0 || !GiveUpSomeMemory(entrants)) {
        for (Finalists& finalists : field_) {
          finalists.leaders.resize(std::min(finalists.leaders.size(), rank));
        }
      }
    }
    return models;
  }

  bool HasRank(size_t rank) const {
    return std::any_of(field_.begin(), field_.end(),
                       [&](const Finalists& finalists) { return finalists.leaders.size() > rank; });
  }

  // Schedules that each fit may not fit together. This takes the extra memory from the kernel that
  // gains least by it, if any has some.
  bool GiveUpSomeMemory(const std::vector<Entrant>& entrants) {
    std::map<int64_t, size_t> by_saving;
    for (size_t i = 0; i < field_.size(); ++i) {
      if (field_[i].leaders.empty() || IsFrugal(field_[i].leaders[0])) continue;
      by_saving[LeastDefaultCost(field_[i].leaders[0]) - LeastCost(field_[i].leaders[0])] = i;
    }
    if (by_saving.empty()) return false;
    const size_t least = by_saving.begin()->second;
    field_[least].leaders = LeadersOf(entrants[least], /*only_frugal=*/true);
    return true;
  }

  // Nothing if a model fails, as one may that calls the user's code or checks its inputs.
  std::optional<std::vector<Measurement>> RunWhole(const std::vector<Contestant>& models) const {
    if (models.empty()) return std::nullopt;
    const size_t layers = verdict_.layers.size();
    constexpr size_t kMostTimeouts = 10;
    const ComparisonPlan plan{.rounds = kFinalRounds,
                              .layers = layers,
                              .timeout = timeout_ * std::min(layers, kMostTimeouts)};
    try {
      std::vector<Measurement> results = Compare(access_, models, workload_.ExerciseOf({}), plan);
      const auto failed = [](const Measurement& m) { return m.outcome != Record::OUTCOME_OK; };
      if (std::none_of(results.begin(), results.end(), failed)) return results;
    } catch (const Error& error) {
      if (IsInterruption(error)) throw;
    }
    return std::nullopt;
  }

  void ReadWhole(const std::vector<Measurement>& results) {
    verdict_.unit = results[0].unit;
    for (size_t layer = 0; layer < verdict_.layers.size(); ++layer) {
      verdict_.layers[layer].set_before(LeastOfLayer(results[0].rounds, layer));
      verdict_.layers[layer].set_after(verdict_.layers[layer].before());
    }
    for (const Finalists& finalists : field_) {
      const std::vector<size_t>& layers = finalists.tuner->kernel().layers;
      const size_t first = finalists.leaders.empty() ? 0 : 1;
      std::vector<Record> records;
      for (const Candidate& candidate : CandidatesOf(finalists)) {
        Record record = finalists.tuner->BlankRecord(candidate);
        FillResult(results[first + records.size()], layers, record);
        records.push_back(std::move(record));
      }
      const std::optional<size_t> winner = Decide(finalists, std::move(records));
      for (const size_t layer : winner ? layers : std::vector<size_t>()) {
        verdict_.layers[layer].set_after(LeastOfLayer(results[first + *winner].rounds, layer));
      }
    }
  }

  void RunAlone(const Finalists& finalists) {
    const std::vector<Record> records = finalists.tuner->Measure(
        access_, CandidatesOf(finalists), {.rounds = kFinalRounds, .timeout = timeout_});
    verdict_.unit = records[0].unit();
    const std::optional<size_t> winner = Decide(finalists, records);
    const Record& shown = records[winner.value_or(0)];
    if (shown.outcome() != Record::OUTCOME_OK) return;
    for (const size_t layer : finalists.tuner->kernel().layers) {
      verdict_.layers[layer].set_before(LeastDefaultCost(shown));
      verdict_.layers[layer].set_after(winner ? LeastCost(shown) : LeastDefaultCost(shown));
    }
  }

  // A kernel whose search found nothing gets a record of its default, which says that it is tuned.
  static std::vector<Candidate> CandidatesOf(const Finalists& finalists) {
    const KernelTuner& tuner = *finalists.tuner;
    std::vector<Candidate> candidates;
    for (const Record& leader : finalists.leaders) {
      candidates.push_back(tuner.Lower(SettingsOf(leader.schedule())));
    }
    if (candidates.empty()) candidates.push_back(tuner.Lower(tuner.kernel().schedule));
    return candidates;
  }

  // Which of a kernel's records a tuned compile will use.
  std::optional<size_t> Decide(const Finalists& finalists, std::vector<Record> records) {
    std::optional<size_t> winner;
    for (size_t i = 0; i < finalists.leaders.size(); ++i) {
      const bool counts =
          finalists.searched ? IsWin(records[i]) : records[i].outcome() == Record::OUTCOME_OK;
      if (counts && (!winner || CostRatio(records[i]) < CostRatio(records[*winner]))) winner = i;
    }
    for (const size_t layer : finalists.tuner->kernel().layers) {
      if (winner) verdict_.layers[layer].set_changes(ChangesOf(records[*winner]));
      verdict_.layers[layer].set_reused(winner && !finalists.searched);
    }
    for (Record& record : records) {
      record.set_final(true);
      if (finalists.searched) verdict_.records.push_back(std::move(record));
    }
    return winner;
  }

  const Workload& workload_;
  const DeviceAccess& access_;
  const std::chrono::milliseconds timeout_;
  std::vector<Finalists> field_;
  Verdict verdict_;
};

}  // namespace

Verdict Judge(const Workload& workload, const std::vector<Entrant>& entrants,
              const DeviceAccess& access, std::chrono::milliseconds timeout) {
  return Judging(workload, access, timeout).Run(entrants);
}

}  // namespace ingot::tuning
