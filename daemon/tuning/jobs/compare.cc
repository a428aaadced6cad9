#include "daemon/tuning/jobs/compare.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "wire/convert.h"

namespace ingot::tuning {
namespace {

constexpr double kFloatTolerance = 1e-3;
// A round of one contestant lasts about this long, if its runs are short enough.
constexpr int64_t kRoundNanoseconds = 8'000'000;
constexpr int kRoundsBeforeDropping = 2;
constexpr double kLaggardRatio = 1.25;

// A program on a device. Methods throw what the worker reports.
class LoadedProgram {
 public:
  LoadedProgram(const DeviceAccess& access, const std::vector<const Contestant*>& contestants,
                const Exercise& exercise, const ComparisonPlan& plan)
      : exercise_(exercise), plan_(plan), program_{.inputs = exercise.inputs} {
    for (const Contestant* contestant : contestants) {
      program_.files.insert(contestant->files.begin(), contestant->files.end());
      program_.load.add_names(contestant->name);
    }
    program_.load.mutable_settings()->set_trace(true);
    program_.load.mutable_settings()->set_profile(plan.layers > 0);
    program_.load.mutable_settings()->set_timeout_milliseconds(plan.timeout.count());
    link_ = access.load(program_, access.checkpoint);
  }

  void Select(size_t index) { link_->Select(index); }

  struct Answer {
    v1::RunCost cost;
    std::vector<std::string> outputs;
  };
  Answer Run(int repeat) {
    link_->Run(repeat);
    Answer answer{.outputs = std::vector<std::string>(exercise_.outputs.size())};
    v1::DeviceReply reply;
    while ((reply = link_->Receive()).has_output()) {
      const uint32_t index = reply.output().index();
      Require(index < answer.outputs.size());
      answer.outputs[index] += reply.output().data();
      Require(answer.outputs[index].size() <= exercise_.outputs[index].bytes());
    }
    if (!reply.failure().diagnostics().empty()) {
      throw Error(wire::DiagnosticsOf(reply.failure().diagnostics()));
    }
    answer.cost = reply.ran();
    if (v1::RunCost& cost = answer.cost; cost.cycles() > 0) {
      cost.set_unit(v1::COST_UNIT_ESTIMATED_CYCLES);
      std::ranges::fill(*cost.mutable_runs(), cost.cycles());
      *cost.mutable_layers() = cost.layer_cycles();
    }
    for (size_t i = 0; i < answer.outputs.size(); ++i) {
      Require(answer.outputs[i].size() == exercise_.outputs[i].bytes());
    }
    Require(answer.cost.runs_size() == repeat && answer.cost.layers_size() == plan_.layers &&
            answer.cost.unit() != v1::COST_UNIT_UNSPECIFIED &&
            v1::CostUnit_IsValid(answer.cost.unit()));
    return answer;
  }

 private:
  static void Require(bool holds) {
    if (!holds) Fail(wire::kProtocolError, "the worker's answer does not fit what it was to run");
  }

  const Exercise& exercise_;
  const ComparisonPlan& plan_;
  TrialProgram program_;
  std::unique_ptr<DeviceLink> link_;
};

// A clock too coarse for a kernel says zero, which no ratio could be made of.
void KeepLeast(const v1::RunCost& cost, Round& round) {
  constexpr int64_t kLargestCost = int64_t{1} << 48;
  const auto keep = [&](int64_t& least, int64_t value) {
    value = std::clamp<int64_t>(value, 1, kLargestCost);
    least = least == 0 ? value : std::min(least, value);
  };
  for (const int64_t run : cost.runs()) keep(round.total, run);
  round.layers.resize(cost.layers_size());
  for (int i = 0; i < cost.layers_size(); ++i) keep(round.layers[i], cost.layers(i));
}

// The rounds of the contestants of one program, of which the first is the default.
class Race {
 public:
  Race(LoadedProgram& program, size_t count, const Exercise& exercise, const ComparisonPlan& plan)
      : program_(program),
        exercise_(exercise),
        plan_(plan),
        results_(count),
        racing_(count, true) {}

  std::vector<Measurement> Run() {
    for (size_t index = 0; index < results_.size(); ++index) Attempt(index, &Race::Check);
    for (int round = 0; !IsExact() && round < plan_.rounds; ++round) {
      // Each starts a round in turn, so that none always follows the same other.
      for (size_t turn = 0; turn < results_.size(); ++turn) {
        const size_t index = (turn + round) % results_.size();
        if (racing_[index]) Attempt(index, &Race::Time);
      }
      if (plan_.drop_laggards && round + 1 >= kRoundsBeforeDropping) DropLaggards();
    }
    for (Measurement& result : results_) {
      result.unit = unit_;
      if (result.outcome != Record::OUTCOME_OK) result.rounds.clear();
      const auto first = results_[0].rounds.begin();
      result.default_rounds.assign(first, first + static_cast<ptrdiff_t>(result.rounds.size()));
    }
    return std::move(results_);
  }

 private:
  bool IsExact() const { return IsCounted(unit_); }

  // A board may reboot at any moment, so one failure proves nothing.
  void Attempt(size_t index, void (Race::*step)(size_t)) {
    for (int attempt = 1;; ++attempt) {
      const auto start = std::chrono::steady_clock::now();
      try {
        return (this->*step)(index);
      } catch (const Error& error) {
        if (error.diagnostic().code != code::kDeviceFailed) throw;
        if (attempt == 1) continue;
        if (index == 0) throw;
      }
      const bool hung = std::chrono::steady_clock::now() - start >= plan_.timeout;
      Attempt(0, &Race::Probe);
      return Disqualify(index, hung ? Record::OUTCOME_HUNG : Record::OUTCOME_CRASHED);
    }
  }

  void Disqualify(size_t index, Record::Outcome outcome) {
    results_[index].outcome = outcome;
    racing_[index] = false;
  }

  void Probe(size_t index) {
    program_.Select(index);
    program_.Run(1);
  }

  void Check(size_t index) {
    program_.Select(index);
    LoadedProgram::Answer answer = program_.Run(1);
    Round round;
    KeepLeast(answer.cost, round);
    if (index == 0) {
      unit_ = static_cast<v1::CostUnit>(answer.cost.unit());
      default_cost_ = round.total;
    }
    for (size_t i = 0; i < answer.outputs.size(); ++i) {
      const Tensor output(exercise_.outputs[i], Bytes(std::move(answer.outputs[i])));
      if (index == 0) expected_.push_back(output);
      if (!OutputsAgree(output, expected_[i])) {
        return Disqualify(index, Record::OUTCOME_WRONG_ANSWER);
      }
    }
    if (IsExact()) results_[index].rounds.push_back(std::move(round));
  }

  // The first run after a switch warms the caches. A worker averages each layer over the repeats of
  // one request, so layers are timed by several requests.
  void Time(size_t index) {
    const int runs =
        static_cast<int>(std::clamp<int64_t>(kRoundNanoseconds / default_cost_ + 2, 2, 200));
    constexpr int kMostRequests = 8;
    const int requests = plan_.layers > 0 ? std::min(runs, kMostRequests) : 1;
    program_.Select(index);
    Round round;
    for (int i = 0; i < requests; ++i) KeepLeast(program_.Run(runs / requests).cost, round);
    results_[index].rounds.push_back(std::move(round));
  }

  void DropLaggards() {
    std::vector<double> least(results_.size(), HUGE_VAL);
    for (size_t index = 0; index < results_.size(); ++index) {
      if (!racing_[index]) continue;
      for (const Round& round : results_[index].rounds) {
        least[index] = std::min(least[index], static_cast<double>(round.total));
      }
    }
    const double leader = *std::min_element(least.begin(), least.end());
    for (size_t index = 1; index < results_.size(); ++index) {
      if (least[index] > kLaggardRatio * leader) racing_[index] = false;
    }
  }

  LoadedProgram& program_;
  const Exercise& exercise_;
  const ComparisonPlan& plan_;
  std::vector<Measurement> results_;
  std::vector<bool> racing_;
  std::vector<Tensor> expected_;
  v1::CostUnit unit_ = v1::COST_UNIT_UNSPECIFIED;
  int64_t default_cost_ = 1;
};

// Halves a program that cannot be loaded until it finds who is to blame.
class Comparison {
 public:
  Comparison(const DeviceAccess& access, const std::vector<Contestant>& contestants,
             const Exercise& exercise, const ComparisonPlan& plan)
      : access_(access),
        contestants_(contestants),
        exercise_(exercise),
        plan_(plan),
        results_(contestants.size()) {}

  std::vector<Measurement> Run() {
    Measure(1, contestants_.size());
    return std::move(results_);
  }

 private:
  // The default, and the contestants in [begin, end).
  void Measure(size_t begin, size_t end) {
    std::vector<const Contestant*> entered = {contestants_.data()};
    for (size_t i = begin; i < end; ++i) entered.push_back(&contestants_[i]);
    std::optional<LoadedProgram> program;
    try {
      program.emplace(access_, entered, exercise_, plan_);
    } catch (const Error& error) {
      if (begin == end || IsInterruption(error)) throw;
      return Bisect(begin, end);
    }
    std::vector<Measurement> results = Race(*program, entered.size(), exercise_, plan_).Run();
    results_[0] = std::move(results[0]);
    std::move(results.begin() + 1, results.end(), results_.begin() + static_cast<ptrdiff_t>(begin));
  }

  void Bisect(size_t begin, size_t end) {
    if (results_[0].rounds.empty()) Measure(begin, begin);
    if (end - begin == 1) {
      results_[begin] = {.outcome = Record::OUTCOME_BUILD_FAILED, .unit = results_[0].unit};
      return;
    }
    Measure(begin, std::midpoint(begin, end));
    Measure(std::midpoint(begin, end), end);
  }

  const DeviceAccess& access_;
  const std::vector<Contestant>& contestants_;
  const Exercise& exercise_;
  const ComparisonPlan& plan_;
  std::vector<Measurement> results_;
};

}  // namespace

std::vector<Measurement> Compare(const DeviceAccess& access,
                                 const std::vector<Contestant>& contestants,
                                 const Exercise& exercise, const ComparisonPlan& plan) {
  try {
    return Comparison(access, contestants, exercise, plan).Run();
  } catch (const Error& error) {
    if (IsInterruption(error)) throw;
    constexpr size_t kMostNotes = 8, kLongestText = 400;
    Diagnostic failure{.code = kMeasurementFailed,
                       .message = "the default schedule failed: " +
                                  error.diagnostic().message.substr(0, kLongestText)};
    for (const std::string& note : error.diagnostic().notes) {
      if (failure.notes.size() < kMostNotes) failure.notes.push_back(note.substr(0, kLongestText));
    }
    throw Error(std::move(failure));
  }
}

bool IsInterruption(const Error& error) {
  const std::string& kind = error.diagnostic().code;
  return kind == kWorkerLost || kind == kNoDevice || kind == code::kCancelled;
}

bool OutputsAgree(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return true;
  if (!IsFloat(expected.dtype())) return false;
  const std::vector<double> ours = actual.ToDoubles(), theirs = expected.ToDoubles();
  // A sum that nearly cancels is as far off as its larger neighbours are.
  double typical = 0;
  for (const double value : theirs) typical += std::isfinite(value) ? std::abs(value) : 0;
  typical /= static_cast<double>(theirs.size());
  return std::equal(ours.begin(), ours.end(), theirs.begin(), [&](double a, double b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= kFloatTolerance * (typical + std::abs(b));
  });
}

}  // namespace ingot::tuning
