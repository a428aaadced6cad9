#include "daemon/tuning/jobs/workload.h"

#include <algorithm>
#include <utility>

#include "daemon/tuning/jobs/exercise.h"
#include "driver/kernel_lowering.h"
#include "driver/memory_limits.h"
#include "driver/stages.h"
#include "wire/tuning_log.h"

namespace ingot::tuning {
namespace {

// What one program may hold, where the target does not say.
constexpr int64_t kHostedProgramBytes = int64_t{512} << 20;
constexpr int64_t kBareProgramBytes = 4 << 20;
constexpr int64_t kCodeAllowance = 16 << 10;

// Lowers with given schedules, and keeps the files in memory.
class TrialHost final : public CompilerHost, public FileSink {
 public:
  using Chooser =
      std::function<void(const Emitter&, const KernelSpec&, const std::vector<Knob>&, Settings&)>;
  explicit TrialHost(std::function<void()> checkpoint = {}, Chooser choose = {})
      : checkpoint_(std::move(checkpoint)), choose_(std::move(choose)) {}

  std::optional<Bytes> ReadFile(const std::string&) override { return std::nullopt; }
  std::string GetOrLower(const KernelKey&, const std::string&,
                         const std::function<std::string()>& lower) override {
    return lower();
  }
  void ChooseSchedule(const Emitter& emitter, const KernelSpec& spec,
                      const std::vector<Knob>& knobs, Settings& schedule) override {
    choose_(emitter, spec, knobs, schedule);
  }
  void Checkpoint(std::string_view) override {
    if (checkpoint_) checkpoint_();
  }
  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    std::string text;
    produce([&](std::string_view piece) { text += piece; });
    files.insert_or_assign(name, cache::Blob(Bytes(std::move(text))));
  }

  std::map<std::string, cache::Blob> files;

 private:
  const std::function<void()> checkpoint_;
  const Chooser choose_;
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
  compiled->arena = PlanArena(compiled->program, {NeedsOf(*layer.kernel)}, compiled->arena_options);
  compiled->layers = {std::move(layer)};
  return compiled;
}

}  // namespace

Contestant Candidate::Package(const std::string& name) const {
  CompiledProgram named = *program;
  named.name = name;
  TrialHost host;
  PackageModel(named, {.name = name, .flash_limit = INT64_MAX}, host, host);
  return {name, std::move(host.files)};
}

Workload::Workload(Model model, CompilerOptions options, std::function<void()> checkpoint)
    : model_(std::move(model)), options_(std::move(options)), checkpoint_(std::move(checkpoint)) {
  options_.dump_passes = options_.link_parts = options_.self_test = false;
  std::map<Digest, TunableKernel> found;
  TrialHost host(checkpoint_, [&](const Emitter& emitter, const KernelSpec& spec,
                                  const std::vector<Knob>& knobs, const Settings& schedule) {
    const auto has_choice = [](const Knob& knob) { return knob.choices.size() > 1; };
    if (std::none_of(knobs.begin(), knobs.end(), has_choice)) return;
    TunableKernel kernel{
        DescribeKernel(emitter.name(), spec, options_.threads), {}, &emitter, spec, knobs};
    kernel.id = wire::KernelId(kernel.description);
    kernel.spec.schedule = schedule;
    found.emplace(kernel.id, kernel);
  });
  program_ = LowerModel(model_, options_, host, host);

  std::map<Digest, size_t> positions;
  for (size_t index = 0; index < program_->layers.size(); ++index) {
    const Kernel& kernel = *program_->layers[index].kernel;
    weight_bytes_ += BlockBytes(program_->layers[index]);
    const Digest id = wire::KernelId(DescribeKernel(kernel.emitter, kernel.spec, options_.threads));
    if (!found.contains(id)) continue;
    const auto [position, is_new] = positions.try_emplace(id, kernels_.size());
    if (is_new) kernels_.push_back(found.at(id));
    kernels_[position->second].layers.push_back(index);
  }
}

double Workload::Estimate(size_t layer) const {
  constexpr int64_t kMacsPerElementMoved = 4;
  const Graph& group = program_->program.groups[layer];
  int64_t elements = group.type(group.outputs[0]).elements();
  for (const ValueId input : group.inputs) elements += group.type(input).elements();
  return static_cast<double>(1 + program_->layers[layer].macs + kMacsPerElementMoved * elements +
                             BlockBytes(program_->layers[layer]));
}

std::optional<Candidate> Workload::Lower(const TunableKernel& kernel,
                                         const Settings& schedule) const try {
  const Graph& group = program_->program.groups[kernel.layers[0]];
  KernelSpec spec = kernel.spec;
  spec.schedule = schedule;
  KernelCode code = kernel.emitter->Emit(spec);
  Candidate candidate{.schedule = schedule, .code_bytes = static_cast<int64_t>(code.body.size())};
  for (const Helper& helper : code.helpers) candidate.code_bytes += std::ssize(helper.text);

  Layer layer{.kernel = std::make_shared<const Kernel>(
                  NameKernel(*kernel.emitter, std::move(spec), std::move(code))),
              .macs = program_->layers[kernel.layers[0]].macs};
  layer.blocks = kernel.emitter->Pack(group, layer.kernel->spec);
  candidate.weight_bytes = BlockBytes(layer);
  candidate.fingerprint = fmt::format("{} {} {} {}", layer.kernel->id, layer.kernel->code.rows,
                                      layer.kernel->code.scratch_bytes, candidate.weight_bytes);
  candidate.program = ProgramOfOneLayer(group, std::move(layer), *program_);
  candidate.ram_bytes = candidate.program->arena.bytes;
  return candidate;
} catch (const Error& error) {
  if (error.diagnostic().code != code::kDoesNotFit) throw;
  return std::nullopt;
}

Exercise Workload::ExerciseOf(const TunableKernel& kernel) const {
  const Graph& group = program_->program.groups[kernel.layers[0]];
  return ExerciseFor(group, group.inputs.size(), 1);
}

bool Workload::HasRoomFor(const TunableKernel& kernel, int64_t extra_ram,
                          int64_t extra_weights) const {
  if (kernel.spec.goal == Goal::kRam && extra_ram > 0) return false;
  if (kernel.spec.goal == Goal::kSize && extra_weights > 0) return false;

  const int64_t flash_limit = FlashLimit(program_->target, options_);
  if (flash_limit > 0 && extra_weights > 0 &&
      extra_weights > (flash_limit - weight_bytes_) / std::ssize(kernel.layers)) {
    return false;
  }
  const int64_t ram_limit = RamLimit(program_->target, options_);
  if (ram_limit == 0 || extra_ram <= 0) return true;
  int64_t in_use = HasSeparateLayers() ? 0 : program_->arena.bytes;
  const std::vector<Step>& steps = program_->program.steps;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (std::count(kernel.layers.begin(), kernel.layers.end(), steps[step].group) == 0) continue;
    in_use = std::max(in_use, program_->arena.live_bytes[step]);
  }
  return extra_ram <= ram_limit - in_use;
}

int64_t Workload::CopiesThatFit(int64_t weight_bytes) const {
  const Target& target = program_->target;
  const int64_t room = target.flash_bytes > 0        ? target.flash_bytes * 3 / 4
                       : target.is_microcontroller() ? kBareProgramBytes
                                                     : kHostedProgramBytes;
  return room / (weight_bytes + kCodeAllowance);
}

bool Workload::HasSeparateLayers() const { return RunsLayersSeparately(*program_); }

std::optional<Contestant> Workload::PackageWhole(const std::map<Digest, Settings>& schedules,
                                                 const std::string& name) const try {
  CompilerOptions options = options_;
  options.name = name;
  TrialHost host(checkpoint_, [&](const Emitter& emitter, const KernelSpec& spec,
                                  const std::vector<Knob>&, Settings& schedule) {
    const auto found =
        schedules.find(wire::KernelId(DescribeKernel(emitter.name(), spec, options.threads)));
    if (found != schedules.end()) schedule = found->second;
  });
  const std::unique_ptr<CompiledProgram> compiled = LowerModel(model_, options, host, host);
  if (HasSeparateLayers() && !RunsLayersSeparately(*compiled)) return std::nullopt;
  PackageModel(*compiled, options, host, host);
  return Contestant{name, std::move(host.files)};
} catch (const Error& error) {
  if (error.diagnostic().code != code::kDoesNotFit) throw;
  return std::nullopt;
}

Exercise Workload::WholeExercise() const {
  const Model& model = program_->model;
  return ExerciseFor(model.graph, model.inputs.size(), model.outputs.size());
}

}  // namespace ingot::tuning
