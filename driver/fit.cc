// The one owner of the limits. It starts from each kernel's fastest candidate, and gives up speed
// only where that buys the memory which is short.

#include <algorithm>
#include <set>
#include <tuple>

#include "codegen/package/arena_head.h"
#include "codegen/package/layer_digests.h"
#include "codegen/package/weight_access.h"
#include "driver/footprint.h"
#include "driver/stages.h"
#include "driver/timing.h"

namespace ingot {
namespace {

int64_t FlashBytesOf(const KernelCandidate& candidate) {
  return candidate.code_bytes + candidate.weight_bytes;
}

class Fitter {
 public:
  Fitter(Programs& programs, Compilation& c)
      : programs_(programs),
        c_(c),
        choices_(c.kernels.choices()),
        limits_(LimitsOn(c.target, c.options.limits)),
        cycle_limit_(CycleLimitOn(c.target, limits_)) {
    for (const auto& compiled : programs) {
      std::vector<Graph> groups = std::exchange(compiled->program.groups, {});
      unplanned_.push_back(compiled->program);
      compiled->program.groups = std::move(groups);
    }
  }

  void Run() {
    const bool fits = Try(), wants_least_ram = c_.options.goal == Goal::kRam;
    if (fits && !wants_least_ram) return;
    c_.kernels.AddAlternatives();
    if (!fits && !Search()) return GiveUp();
    if (wants_least_ram) SqueezeRam();
    if (flash_was_short_) NoteSmallerKernels();
  }

 private:
  // By how much a build exceeds the limits. Flash is not measured while RAM is short.
  struct Excess {
    int64_t ram = 0, flash = 0, cycles = 0;
  };

  bool Search() {
    while (excess_.cycles > 0 && Hasten()) {
      if (Try()) return true;
    }
    while (excess_.ram > 0 ? ShedRam() : excess_.flash > 0 && ShedFlash()) {
      if (Try()) return true;
    }
    // Kernels interact through the plan and through shared routines, which their candidates do not
    // show. So the builds that --optimize gives are tried too.
    for (const Goal goal : {Goal::kSpeed, Goal::kRam, Goal::kSize}) {
      if (TakePreferred(goal) && Try()) return true;
    }
    return false;
  }

  // A kernel that suits a row chain may be the larger one where no chain forms. So this asks for
  // less RAM than the last build took, a few times or until that fails.
  void SqueezeRam() {
    constexpr int kMostRounds = 3;
    for (int round = 0; round < kMostRounds; ++round) {
      const std::vector<size_t> chosen = Chosen();
      const int64_t bytes = LargestProgram().arena.bytes;
      limits_.ram_bytes = std::max<int64_t>(1, bytes - 1);
      excess_ = {.ram = 1};
      if (Search()) continue;
      limits_.ram_bytes = bytes;
      return GoBackTo(chosen);
    }
  }

  std::vector<size_t> Chosen() const {
    std::vector<size_t> chosen;
    for (const KernelChoice& choice : choices_) chosen.push_back(choice.chosen);
    return chosen;
  }

  void GoBackTo(const std::vector<size_t>& chosen) {
    for (size_t i = 0; i < choices_.size(); ++i) choices_[i].Take(chosen[i]);
    Try();
  }

  const CompiledProgram& LargestProgram() const {
    return **std::ranges::max_element(programs_, {},
                                      [](const auto& one) { return one->arena.bytes; });
  }

  // Plans and measures the present choice, and says whether it fits.
  bool Try() {
    excess_ = {};
    if (c_.options.api.steps > 0) SliceIntoSteps();
    for (size_t i = 0; i < programs_.size(); ++i) {
      Plan(*programs_[i], unplanned_[i]);
      if (limits_.ram_bytes > 0)
        excess_.ram = std::max(excess_.ram, programs_[i]->arena.bytes - limits_.ram_bytes);
      if (cycle_limit_ > 0)
        excess_.cycles = std::max(excess_.cycles, EstimateCycles(*programs_[i]) - cycle_limit_);
    }
    if (excess_.ram == 0 && limits_.flash_bytes > 0) {
      flash_ = FlashOf(programs_, limits_.flash_bytes, c_);
      excess_.flash = std::max<int64_t>(0, flash_.bytes() - limits_.flash_bytes);
    }
    // A build whose code was left out is further off than any other.
    const auto rank = std::tuple(excess_.ram, excess_.flash > 0 && flash_.code_bytes == 0,
                                 excess_.flash, excess_.cycles);
    if (nearest_.empty() || rank < nearest_rank_) {
      nearest_rank_ = rank;
      nearest_ = Chosen();
    }
    return excess_.ram == 0 && excess_.flash == 0 && excess_.cycles == 0;
  }

  void Plan(CompiledProgram& compiled, Program unplanned) const {
    c_.host.Checkpoint("planning");
    unplanned.groups = std::move(compiled.program.groups);
    compiled.program = std::move(unplanned);
    std::vector<KernelNeeds> needs;
    for (const Layer& layer : compiled.layers) {
      KernelNeeds& own = needs.emplace_back(NeedsOf(*layer.kernel));
      if (layer.rows_per_step == 0 || layer.rows_per_step >= own.rows) continue;
      for (InputUse& use : own.inputs) use.lead.reset();  // That holds for one call alone.
    }
    const ApiOptions& api = c_.options.api;
    compiled.arena_options = {.alignment = c_.target.alignment(),
                              .preferred_alignment = c_.target.has_ample_memory() ? 64 : 4,
                              .threads = api.threads,
                              .reserved_bytes = HeadBytes(compiled),
                              .alias = c_.Runs("alias-views"),
                              .overlap = c_.Runs("overlap-buffers"),
                              .fast_bytes = api.fast_arena,
                              .chain_above = ChainThreshold()};
    compiled.arena = PlanArena(compiled.program, needs, compiled.arena_options, c_.host);
    compiled.staging_offset = compiled.arena.bytes;
    compiled.arena.bytes += StagingBytes(compiled);
    if (api.layer_digests) PlaceDigests(compiled);
  }

  // Gives each layer as many rows to a step as its estimated time allows.
  void SliceIntoSteps() const {
    std::vector<double> cycles;
    double whole = 0;
    for (const KernelChoice& choice : choices_) {
      cycles.push_back(std::max(1.0, choice.emitter->Cycles(choice.current().kernel->spec)));
      whole += cycles.back() * static_cast<double>(choice.calls.size());
    }
    for (size_t i = 0; i < choices_.size(); ++i) {
      const auto rows = static_cast<double>(choices_[i].current().kernel->code.rows);
      const double share = whole / c_.options.api.steps / cycles[i];
      for (const auto& [compiled, layer] : choices_[i].calls)
        compiled->layers[layer].rows_per_step = std::max<int64_t>(1, rows * std::min(share, 1.0));
    }
  }

  // Layers run row by row with --optimize ram, or else only as far as the limit demands.
  std::optional<int64_t> ChainThreshold() const {
    if (!c_.Runs("row-chains")) return std::nullopt;
    if (c_.options.goal == Goal::kRam) return 0;
    // A camera's frame and the picture that the first kernel makes of it are never both in memory.
    if (!c_.options.sensor.camera.empty() && !programs_[0]->program.groups.empty()) {
      const Graph& first = programs_[0]->program.groups[0];
      const int64_t both =
          programs_[0]->InputType(0).bytes() + first.type(first.outputs[0]).bytes();
      return limits_.ram_bytes > 0 ? std::min(limits_.ram_bytes, both - 1) : both - 1;
    }
    return limits_.ram_bytes > 0 ? std::optional(limits_.ram_bytes) : std::nullopt;
  }

  // The kernels that run while too much is in use. Packing wastes a little, so that need not be
  // more than the limit.
  std::set<const Kernel*> CrowdedKernels() const {
    std::set<const Kernel*> crowded;
    for (const auto& compiled : programs_) {
      if (compiled->arena.bytes <= limits_.ram_bytes) continue;
      const std::vector<int64_t>& live = compiled->arena.live_bytes;
      const int64_t waste = std::max<int64_t>(0, compiled->arena.bytes - std::ranges::max(live));
      for (size_t step = 0; step < compiled->program.steps.size(); ++step) {
        if (live[step] + waste <= limits_.ram_bytes) continue;
        for (const int32_t group : compiled->program.steps[step].Groups())
          crowded.insert(compiled->layers[group].kernel.get());
      }
    }
    return crowded;
  }

  // Moves each of those to its fastest candidate that needs less RAM. False if none has one.
  bool ShedRam() {
    const std::set<const Kernel*> crowded = CrowdedKernels();
    bool moved = false;
    for (KernelChoice& choice : choices_) {
      const KernelCandidate& now = choice.current();
      if (!crowded.contains(now.kernel.get())) continue;
      const KernelCandidate* best = nullptr;
      for (const KernelCandidate& other : choice.candidates) {
        if (other.ram_bytes >= now.ram_bytes || too_much_ram_.contains(&other)) continue;
        if (best == nullptr || other.cycles < best->cycles) best = &other;
      }
      if (best == nullptr) continue;
      too_much_ram_.insert(&now);
      choice.Take(best - choice.candidates.data());
      moved = true;
    }
    return moved;
  }

  // Saves the excess where a byte costs the least time. False if no kernel can be smaller.
  bool ShedFlash() {
    if (!std::exchange(flash_was_short_, true)) MeasureCandidates(c_);
    struct Move {
      KernelChoice* choice;
      size_t candidate;
      int64_t saved;
      double cycles_per_byte;
    };
    std::vector<Move> moves;
    for (KernelChoice& choice : choices_) {
      std::optional<Move> best;
      for (size_t i = 0; i < choice.candidates.size(); ++i) {
        const KernelCandidate& other = choice.candidates[i];
        const int64_t saved = FlashBytesOf(choice.current()) - FlashBytesOf(other);
        if (saved <= 0 || too_much_ram_.contains(&other)) continue;
        const double price = (other.cycles - choice.current().cycles) / static_cast<double>(saved);
        if (!best || price < best->cycles_per_byte) best = Move{&choice, i, saved, price};
      }
      if (best) moves.push_back(*best);
    }
    std::ranges::stable_sort(moves, {}, &Move::cycles_per_byte);
    int64_t spare = -excess_.flash;
    size_t count = 0;
    while (count < moves.size() && spare < 0) spare += moves[count++].saved;
    // The last move may save so much that earlier ones are needless.
    for (size_t i = count; i-- > 0;) {
      if (moves[i].saved <= spare) {
        spare -= moves[i].saved;
      } else {
        moves[i].choice->Take(moves[i].candidate);
      }
    }
    return count > 0;
  }

  // Moves the kernel that gains most to its fastest candidate. False if all are at theirs.
  bool Hasten() {
    const auto fastest = [](const KernelChoice& choice) {
      return std::ranges::min_element(choice.candidates, {}, &KernelCandidate::cycles);
    };
    const auto gain = [&](const KernelChoice& choice) {
      return choice.current().cycles - fastest(choice)->cycles;
    };
    const auto best = std::ranges::max_element(choices_, {}, gain);
    if (best == choices_.end() || gain(*best) <= 0) return false;
    best->Take(fastest(*best) - best->candidates.begin());
    return true;
  }

  // Says whether that changed anything.
  bool TakePreferred(Goal goal) {
    bool moved = false;
    for (KernelChoice& choice : choices_) {
      for (size_t i = 0; i < choice.candidates.size(); ++i) {
        const KernelCandidate& other = choice.candidates[i];
        if (other.kernel->spec.goal != goal || other.use.tuning == KernelUse::kTuned) continue;
        moved = moved || i != choice.chosen;
        choice.Take(i);
      }
    }
    return moved;
  }

  void NoteSmallerKernels() {
    const auto is_changed = [](const KernelChoice& choice) { return choice.chosen != 0; };
    c_.result.diagnostics.push_back(
        {.severity = Severity::kNote,
         .code = kTightFlash,
         .message = fmt::format("{} of {} kernels are smaller and slower, to fit the flash",
                                std::ranges::count_if(choices_, is_changed), choices_.size()),
         .hint = c_.options.outputs.link_parts ? "" : kEstimateHint});
  }

  // Says why the build that came nearest does not fit.
  void GiveUp() {
    GoBackTo(std::vector(nearest_));
    if (excess_.ram > 0) throw Error(TooMuchRam(LargestProgram(), limits_.ram_bytes));
    if (excess_.cycles > 0) {
      const auto cycles = [](const auto& compiled) { return EstimateCycles(*compiled); };
      throw Error(TooSlow(**std::ranges::max_element(programs_, {}, cycles), cycle_limit_));
    }
    if (c_.options.outputs.link_parts || flash_.weight_bytes > limits_.flash_bytes)
      throw Error(TooMuchFlash(programs_, flash_, limits_.flash_bytes));
    c_.result.diagnostics.push_back(
        {.severity = Severity::kWarning,
         .code = kTightFlash,
         .message = "even the smallest code may not fit the flash beside the weights",
         .hint = kEstimateHint});
  }

  static constexpr const char* kTightFlash = "tight-flash";
  static constexpr const char* kEstimateHint =
      "the size of code is a high estimate here; --emit lib measures it";

  Programs& programs_;
  Compilation& c_;
  std::vector<KernelChoice>& choices_;
  Limits limits_;
  const int64_t cycle_limit_;
  std::vector<Program> unplanned_;  // Without their groups, to which packed blocks refer.

  Excess excess_;
  FlashUse flash_;
  bool flash_was_short_ = false;
  std::set<const KernelCandidate*> too_much_ram_;
  std::vector<size_t> nearest_;
  std::tuple<int64_t, bool, int64_t, int64_t> nearest_rank_;
};

}  // namespace

void FitStage(Programs& programs, Compilation& c) { Fitter(programs, c).Run(); }

}  // namespace ingot
