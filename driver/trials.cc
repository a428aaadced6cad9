#include "driver/trials.h"

#include <algorithm>
#include <utility>

#include "codegen/package/package.h"
#include "driver/stages.h"
#include "driver/trial_inputs.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

// Gives kernels the schedules that it has for their identities.
class TrialHost final : public CompilerHost {
 public:
  std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& kernel,
                                            const std::vector<Knob>&) override {
    const auto found = schedules.find(EncodePlain(kernel));
    if (found == schedules.end()) return {};
    return {{found->second}};
  }

  std::map<std::string, Settings> schedules;
};

int64_t BlockBytes(const Layer& layer) {
  int64_t bytes = 0;
  for (const PackedBlock& block : layer.blocks) bytes += block.bytes;
  return bytes;
}

bool RunsLayersSeparately(const CompiledProgram& compiled) {
  const std::vector<Step>& steps = compiled.program.steps;
  const auto is_call = [](const Step& step) { return step.kind == Step::kKernel; };
  return std::count_if(steps.begin(), steps.end(), is_call) == compiled.layers.size();
}

// A model that is `group` and nothing else. It bypasses the passes, which might change the group.
std::unique_ptr<CompiledProgram> ProgramOfOneLayer(const Graph& group, Layer layer,
                                                   const CompiledProgram& whole) {
  auto compiled = std::make_unique<CompiledProgram>();
  compiled->target = whole.target;
  compiled->incbin = whole.incbin;
  compiled->model = {.graph = group, .outputs = {{"output"}}};
  for (size_t i = 0; i < group.inputs.size(); ++i) {
    compiled->model.inputs.push_back({fmt::format("input{}", i)});
  }
  const auto as_one_task = [](const Graph& graph) {
    return std::vector<Task>{{.group = graph, .inputs = graph.inputs, .outputs = graph.outputs}};
  };
  compiled->program =
      BuildProgram(compiled->model, {.partition = as_one_task, .views_as_copies = false});
  const ArenaOptions& like = whole.arena_options;
  compiled->arena_options = {.alignment = like.alignment,
                             .preferred_alignment = like.preferred_alignment,
                             .threads = like.threads,
                             .reserved_bytes = like.reserved_bytes,
                             .overlap = like.overlap};
  Memo none;
  compiled->arena =
      PlanArena(compiled->program, {NeedsOf(*layer.kernel)}, compiled->arena_options, none);
  compiled->layers = {std::move(layer)};
  return compiled;
}

double CostEstimateOf(const Layer& layer, const Graph& group) {
  constexpr int64_t kMacsPerElementMoved = 4;
  if (layer.kernel->cycles > 0) return layer.kernel->cycles;
  int64_t elements = group.type(group.outputs[0]).elements();
  for (const ValueId input : group.inputs) elements += group.type(input).elements();
  return static_cast<double>(1 + layer.macs + kMacsPerElementMoved * elements + BlockBytes(layer));
}

}  // namespace

TrialMaker::TrialMaker(Model model, CompilerOptions options)
    : model_(std::move(model)), options_(std::move(options)) {
  options_.passes.dump = options_.api.self_test = false;
  options_.quantization.reset();
  options_.outputs = {};
  CompilerHost host;
  DiscardingSink nowhere;
  Compilation c(options_, host, nowhere);
  program_ = std::move(LowerModel(model_, c).front());
  outline_.has_separate_layers = RunsLayersSeparately(*program_);
  for (size_t i = 0; i < program_->layers.size(); ++i) {
    const Layer& layer = program_->layers[i];
    outline_.layers.push_back(
        {layer.nodes, layer.kernel->emitter, CostEstimateOf(layer, program_->program.groups[i])});
    outline_.weight_bytes += BlockBytes(layer);
  }

  std::map<std::string, size_t> numbers;
  for (const KernelChoice& choice : c.kernels.choices()) {
    const Emitter* emitter = choice.current().emitter;
    KernelSpec spec = choice.current().kernel->spec;
    const Settings schedule = std::exchange(spec.schedule, {});
    std::vector<Knob> knobs = emitter->Knobs(spec);
    const auto has_choice = [](const Knob& knob) { return knob.choices.size() > 1; };
    if (std::ranges::none_of(knobs, has_choice)) continue;
    spec.schedule = schedule;
    KernelIdentity identity = IdentifyKernel(emitter->name(), spec, options_.api.threads);
    const auto [entry, is_new] = numbers.emplace(EncodePlain(identity), sources_.size());
    if (is_new) {
      outline_.kernels.push_back({std::move(identity), std::move(knobs), schedule});
      sources_.push_back({emitter, std::move(spec)});
    }
    for (const KernelChoice::Call& call : choice.calls)
      outline_.kernels[entry->second].layers.push_back(call.layer);
  }
  for (KernelOutline& kernel : outline_.kernels) NoteSpareRoom(kernel);
}

void TrialMaker::NoteSpareRoom(KernelOutline& kernel) const {
  int64_t ram_in_use = outline_.has_separate_layers ? 0 : program_->arena.bytes;
  const std::vector<Step>& steps = program_->program.steps;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (std::ranges::count(kernel.layers, steps[step].group) == 0) continue;
    ram_in_use = std::max(ram_in_use, program_->arena.live_bytes[step]);
  }
  const auto spare = [](int64_t limit, int64_t in_use) {
    return limit == 0 ? INT64_MAX : std::max<int64_t>(limit - in_use, 0);
  };
  const Limits limits = LimitsOn(program_->target, options_.limits);
  kernel.code_may_grow = options_.goal != Goal::kSize;
  if (options_.goal != Goal::kRam) kernel.spare_ram_bytes = spare(limits.ram_bytes, ram_in_use);
  if (options_.goal != Goal::kSize) {
    kernel.spare_weight_bytes =
        spare(limits.flash_bytes, outline_.weight_bytes) / std::ssize(kernel.layers);
  }
}

std::unique_ptr<CompiledProgram> TrialMaker::ProgramOf(size_t kernel,
                                                       const Settings& schedule) const {
  const Emitter& emitter = *sources_.at(kernel).emitter;
  const size_t first_layer = outline_.kernels[kernel].layers[0];
  const Graph& group = program_->program.groups[first_layer];
  KernelSpec spec = sources_[kernel].spec;
  spec.schedule = schedule;
  KernelCode code = emitter.Emit(spec);
  const double cycles = spec.target.is_microcontroller() ? emitter.Cycles(spec) : 0;
  Layer layer{.kernel = std::make_shared<const Kernel>(
                  NameKernel(emitter, std::move(spec), std::move(code), cycles)),
              .macs = program_->layers[first_layer].macs};
  layer.blocks = emitter.Pack(group, layer.kernel->spec);
  return ProgramOfOneLayer(group, std::move(layer), *program_);
}

std::optional<TrialCandidate> TrialMaker::Lower(size_t kernel, const Settings& schedule) const try {
  const std::unique_ptr<CompiledProgram> program = ProgramOf(kernel, schedule);
  const Kernel& lowered = *program->layers[0].kernel;
  TrialCandidate candidate{.schedule = schedule,
                           .ram_bytes = program->arena.bytes,
                           .weight_bytes = BlockBytes(program->layers[0]),
                           .code_bytes = std::ssize(lowered.code.body)};
  for (const Helper& helper : lowered.code.helpers) candidate.code_bytes += std::ssize(helper.text);
  candidate.fingerprint = fmt::format("{} {} {} {}", lowered.id, lowered.code.rows,
                                      lowered.code.scratch_bytes, candidate.weight_bytes);
  return candidate;
} catch (const Error& error) {
  if (error.diagnostic().code != code::kDoesNotFit) throw;
  return std::nullopt;
}

void TrialMaker::Package(size_t kernel, const Settings& schedule, const std::string& name,
                         FileSink& sink) const {
  const std::unique_ptr<CompiledProgram> program = ProgramOf(kernel, schedule);
  program->name = name;
  Report report;
  ReportPackage(WritePackage({program.get()}, sink).programs, report);
  WriteReport(report, sink);
}

bool TrialMaker::PackageWhole(const std::map<size_t, Settings>& schedules, const std::string& name,
                              FileSink& sink) const try {
  CompilerOptions options = options_;
  options.name = name;
  TrialHost host;
  for (const auto& [kernel, schedule] : schedules)
    host.schedules[EncodePlain(outline_.kernels.at(kernel).identity)] = schedule;
  Compilation c(options, host, sink);
  const Programs programs = LowerModel(model_, c);
  if (outline_.has_separate_layers && !RunsLayersSeparately(*programs[0])) return false;
  const CompilerResult result = PackageStage(programs, c);
  if (std::ranges::count(result.kernels, KernelUse::kTunedTooBig, &KernelUse::tuning) > 0)
    return false;
  WriteReport(result.report, sink);
  return true;
} catch (const Error& error) {
  if (error.diagnostic().code != code::kDoesNotFit) throw;
  return false;
}

TrialPorts TrialMaker::PortsOf(std::optional<size_t> kernel) const {
  if (!kernel) {
    const Model& model = program_->model;
    return TrialPortsOf(model.graph, model.inputs.size(), model.outputs.size());
  }
  const Graph& group = program_->program.groups[outline_.kernels.at(*kernel).layers[0]];
  return TrialPortsOf(group, group.inputs.size(), 1);
}

}  // namespace ingot
