#include "driver/kernel_lowering.h"

#include "codegen/kernels/registry.h"
#include "codegen/loops/general.h"
#include "driver/kernel_codec.h"
#include "passes/group/task.h"
#include "passes/ir/print.h"

namespace ingot {
namespace {

std::string SettingsText(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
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

KernelKey KeyOf(const Emitter& emitter, const KernelSpec& spec) {
  constexpr const char* kGoals[] = {"speed", "size", "ram"};
  return {{{"operations", Print(spec.graph)},
           {"emitter", std::string(emitter.name())},
           {"facts", SettingsText(spec.facts)},
           {"schedule", SettingsText(spec.schedule)},
           {"target", fmt::format("{} {}", spec.target.name, fmt::join(spec.target.cflags, " "))},
           {"optimize", kGoals[static_cast<int>(spec.goal)]},
           {"compiler", std::string(CompilerId())}}};
}

Kernel NameKernel(const Emitter& emitter, KernelSpec spec, KernelCode code) {
  Hasher hasher;
  for (const Helper& helper : code.helpers) hasher.Field(helper.text);
  hasher.Field(code.body);
  code.inputs.resize(spec.graph.inputs.size());
  return {std::string(emitter.name()),
          fmt::format("{}_{:.12}", emitter.name(), hasher.Finish().Hex()), std::move(spec),
          std::move(code)};
}

KernelNeeds NeedsOf(const Kernel& kernel) {
  const KernelCode& code = kernel.code;
  return {code.rows, code.scratch_bytes, code.alignment, code.inputs};
}

KernelLowering::KernelLowering(const Target& target, Goal goal, bool tuned, CompilerHost& host)
    : target_(target), goal_(goal), host_(host) {
  if (tuned) emitters_ = TunedEmitters(target);
}

const Emitter* KernelLowering::TunedFor(const Graph& group) const {
  for (const Emitter* emitter : emitters_) {
    if (emitter->Accepts(group, target_)) return emitter;
  }
  return nullptr;
}

std::shared_ptr<const Kernel> KernelLowering::MakeKernel(const Emitter& emitter, KernelSpec spec,
                                                         const std::string& label) {
  const std::vector<Knob> knobs = emitter.Knobs(spec);
  Settings schedule;
  for (const Knob& knob : knobs) schedule[knob.name] = knob.preferred;
  host_.ChooseSchedule(emitter, spec, knobs, schedule);
  spec.schedule = std::move(schedule);
  const std::string stored = host_.GetOrLower(KeyOf(emitter, spec), label,
                                              [&] { return EncodeKernel(emitter.Emit(spec)); });
  return std::make_shared<const Kernel>(NameKernel(emitter, std::move(spec), DecodeKernel(stored)));
}

Layer KernelLowering::Lower(const Graph& group) {
  const Emitter* tuned = TunedFor(group);
  const Emitter& emitter = tuned != nullptr ? *tuned : GeneralEmitter();
  KernelSpec spec{EraseValues(group), target_, goal_, emitter.Examine(group, target_)};
  Layer layer{.nodes = OriginsOf(group)};
  std::shared_ptr<const Kernel>& kernel = kernels_[KeyOf(emitter, spec).digest()];
  if (!kernel) kernel = MakeKernel(emitter, std::move(spec), layer.nodes);
  layer.kernel = kernel;
  layer.blocks = emitter.Pack(group, kernel->spec);
  for (const Node& node : group.nodes) layer.macs += CountMacs(group, node);
  return layer;
}

}  // namespace ingot
