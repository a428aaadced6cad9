#include "driver/kernel_table.h"

#include <algorithm>
#include <set>

#include "codegen/kernels/registry.h"
#include "codegen/kernels/vector/emitters.h"
#include "codegen/loops/general.h"
#include "codegen/loops/sizes.h"
#include "driver/options.h"
#include "passes/group/task.h"
#include "passes/ir/print.h"
#include "support/boards.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

std::string SettingsText(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

// The key of the code that `emitter` writes for `spec`.
KernelKey KeyOf(const Emitter& emitter, const KernelSpec& spec) {
  return {{{"operations", Print(spec.graph)},
           {"emitter", std::string(emitter.name())},
           {"facts", SettingsText(spec.facts)},
           {"schedule", SettingsText(spec.schedule)},
           {"target", fmt::format("{} {}", spec.target.name, fmt::join(spec.target.cflags, " "))},
           {"optimize", std::string(GoalName(spec.goal))},
           {"compiler", std::string(CompilerId())}}};
}

// Unlike its code, a kernel's speed depends on the board.
std::string QuestionAbout(std::string_view topic, const Emitter& emitter, const KernelSpec& spec) {
  return fmt::format("{} {} {}", topic, KeyOf(emitter, spec).digest().Hex(),
                     spec.target.board ? spec.target.board->name : "");
}

Settings PreferredSchedule(const std::vector<Knob>& knobs) {
  Settings schedule;
  for (const Knob& knob : knobs) schedule[knob.name] = knob.preferred;
  return schedule;
}

// `cycles` arrives as the ratio to the preferred schedule that tuning measured.
void Weigh(const KernelChoice& choice, KernelCandidate& candidate) {
  constexpr double kSlowdownOfOs = 1.05;  // Which an emitter's estimate leaves out.
  const Kernel& kernel = *candidate.kernel;
  KernelSpec preferred = kernel.spec;
  preferred.schedule.clear();
  preferred.schedule = PreferredSchedule(candidate.emitter->Knobs(preferred));
  candidate.cycles *= candidate.emitter->Cycles(preferred) *
                      static_cast<double>(choice.calls.size()) *
                      (kernel.spec.goal == Goal::kSize ? kSlowdownOfOs : 1);
  for (const auto& [compiled, layer] : choice.calls) {
    for (const PackedBlock& block :
         candidate.emitter->Pack(compiled->program.groups[layer], kernel.spec))
      candidate.weight_bytes += block.bytes;
  }
  int64_t fresh = kernel.spec.graph.type(kernel.spec.graph.outputs[0]).bytes();
  for (const InputUse& use : kernel.code.inputs) fresh = std::min(fresh, use.lead.value_or(fresh));
  candidate.ram_bytes = kernel.code.scratch_bytes + fresh;
}

bool HasLargeWeights(const Graph& group) {
  return std::ranges::any_of(group.values, [](const ValueInfo& value) {
    return value.is_stored() && value.type.elements() >= 1 << 14;
  });
}

void UseCurrentKernel(const KernelChoice& choice, const KernelChoice::Call& call) {
  Layer& layer = call.compiled->layers[call.layer];
  layer.kernel = choice.current().kernel;
  layer.kernel_key = choice.current().use.key.digest().raw();
  layer.blocks =
      choice.current().emitter->Pack(call.compiled->program.groups[call.layer], layer.kernel->spec);
}

}  // namespace

Digest KernelKey::digest() const {
  Hasher hasher;
  for (const auto& [name, value] : parts) {
    hasher.Field(name);
    hasher.Field(value);
  }
  return hasher.Finish();
}

Kernel NameKernel(const Emitter& emitter, KernelSpec spec, KernelCode code, double cycles) {
  Hasher hasher;
  for (const Helper& helper : code.helpers) hasher.Field(helper.text);
  hasher.Field(code.body);
  if (spec.target.vectors) hasher.Field(spec.target.name);  // One program may hold several.
  code.inputs.resize(spec.graph.inputs.size());
  return {std::string(emitter.name()),
          fmt::format("{}_{:.12}", emitter.name(), hasher.Finish().Hex()), std::move(spec),
          std::move(code), cycles};
}

KernelNeeds NeedsOf(const Kernel& kernel) {
  const KernelCode& code = kernel.code;
  KernelNeeds needs{code.rows, code.scratch_bytes, code.alignment, code.inputs};
  if (kernel.spec.graph.sizes.empty()) return needs;
  // A step reads its sizes after its inputs. Row chains have a fixed number of rows.
  for (InputUse& use : needs.inputs) use.rows.reset();
  needs.inputs.resize(needs.inputs.size() + kernel.spec.graph.sizes.size());
  return needs;
}

void KernelChoice::Take(size_t candidate) {
  chosen = candidate;
  for (const Call& call : calls) UseCurrentKernel(*this, call);
}

KernelTable::KernelTable(const Target& target, Goal goal, int threads, bool tuned,
                         CompilerHost& host)
    : target_(target), goal_(goal), threads_(threads), host_(host) {
  if (tuned) emitters_ = TunedEmitters(target, goal);
}

const Emitter* KernelTable::TunedFor(const Graph& group) const {
  for (const Emitter* emitter : emitters_) {
    if (emitter->Accepts(group, target_) &&
        (!NeedsExactSizes(group) || emitter->FollowsSizes(group, target_))) {
      return emitter;
    }
  }
  return nullptr;
}

void KernelTable::Lower(CompiledProgram& compiled, bool among_shapes) {
  for (const Graph& group : compiled.program.groups) {
    host_.Checkpoint("lowering");
    const KernelChoice::Call call{&compiled, compiled.layers.size()};
    Layer& layer = compiled.layers.emplace_back(Layer{.nodes = OriginsOf(group)});
    for (const Node& node : group.nodes) layer.macs += CountMacs(group, node);

    const Emitter* tuned = TunedFor(group);
    const Emitter& emitter = tuned != nullptr ? *tuned : GeneralEmitter();
    KernelSpec spec{EraseValues(group), target_, goal_,
                    compiled.api.has_replaceable_weights()
                        ? emitter.ExamineForAnyTraining(group, target_)
                        : emitter.Examine(group, target_)};
    if (among_shapes && target_.vectors && HasLargeWeights(group)) spec.facts[kSharedWeights] = 1;
    const auto [found, is_new] =
        by_key_.try_emplace(KeyOf(emitter, spec).digest(), choices_.size());
    if (is_new) choices_.push_back({&emitter, std::move(spec)});
    KernelChoice& choice = choices_[found->second];
    choice.calls.push_back(call);
    if (is_new) AddCandidates(choice, goal_, /*only_best=*/true);
    UseCurrentKernel(choice, call);
  }
}

void KernelTable::AddAlternatives() {
  for (KernelChoice& choice : choices_) {
    host_.Checkpoint("fitting");
    AddCandidates(choice, goal_, /*only_best=*/false);
    for (const Goal goal : {Goal::kSpeed, Goal::kRam, Goal::kSize}) {
      if (goal != goal_) AddCandidates(choice, goal, /*only_best=*/false);
    }
    for (KernelCandidate& candidate : choice.candidates) Weigh(choice, candidate);
  }
}

// Another goal may prefer another emitter, which must serve every call on the same facts.
const Emitter& KernelTable::EmitterFor(const KernelChoice& choice, KernelSpec& spec) const {
  if (spec.goal == goal_ || emitters_.empty()) return *choice.emitter;
  for (const Emitter* emitter : TunedEmitters(target_, spec.goal)) {
    if (emitter == choice.emitter) break;
    std::set<std::optional<Settings>> facts;
    for (const auto& [compiled, layer] : choice.calls) {
      const Graph& group = compiled->program.groups[layer];
      facts.insert(emitter->Accepts(group, target_)
                       ? std::optional(emitter->Examine(group, target_))
                       : std::nullopt);
    }
    if (facts.size() > 1 || !*facts.begin()) continue;
    spec.facts = **facts.begin();
    return *emitter;
  }
  return *choice.emitter;
}

void KernelTable::AddCandidates(KernelChoice& choice, Goal goal, bool only_best) {
  KernelSpec spec = choice.spec;
  spec.goal = goal;
  const Emitter& emitter = EmitterFor(choice, spec);
  // A microcontroller's emitters weigh schedules by writing their assembly.
  const auto find_knobs = [&] { return emitter.Knobs(spec); };
  const std::vector<Knob> knobs =
      target_.is_microcontroller() ? host_.Answer(QuestionAbout("knobs", emitter, spec), find_knobs)
                                   : find_knobs();
  std::vector<TunedSchedule> schedules;
  if (!knobs.empty())
    schedules = host_.TunedSchedules(IdentifyKernel(emitter.name(), spec, threads_), knobs);
  const TunedSchedule& preferred = schedules.emplace_back(TunedSchedule{PreferredSchedule(knobs)});

  for (const TunedSchedule& each : schedules) {
    spec.schedule = each.schedule;
    const auto is_same = [&](const KernelCandidate& other) {
      return other.kernel->spec.goal == goal && other.kernel->spec.schedule == spec.schedule;
    };
    if (std::ranges::any_of(choice.candidates, is_same)) continue;
    try {
      KernelCandidate& candidate =
          choice.candidates.emplace_back(MakeCandidate(choice, emitter, spec));
      candidate.cycles = each.cost_ratio;
      if (!knobs.empty())
        candidate.use.tuning = &each == &preferred ? KernelUse::kPreferred : KernelUse::kTuned;
      if (only_best) return;
    } catch (const Error& error) {
      // An emitter may refuse a schedule, as one from an older record.
      const bool is_last_resort = &each == &preferred && choice.candidates.empty();
      if (is_last_resort || error.diagnostic().code != code::kDoesNotFit) throw;
    }
  }
}

KernelCandidate KernelTable::MakeCandidate(const KernelChoice& choice, const Emitter& emitter,
                                           KernelSpec spec) {
  const auto& [compiled, layer] = choice.calls.front();
  KernelUse use{KeyOf(emitter, spec), compiled->layers[layer].nodes};
  const std::optional<Bytes> stored = host_.FindKernel(use.key);
  use.cached = stored.has_value();
  KernelCode code = stored ? DecodePlain<KernelCode>(stored->view()) : emitter.Emit(spec);
  if (!stored) host_.StoreKernel(use.key, EncodePlain(code));
  const double cycles = target_.is_microcontroller()
                            ? host_.Answer(QuestionAbout("cycles", emitter, spec),
                                           [&] { return emitter.Cycles(spec); })
                            : 0;
  return {
      &emitter,
      std::make_shared<const Kernel>(NameKernel(emitter, std::move(spec), std::move(code), cycles)),
      std::move(use)};
}

}  // namespace ingot
