#include "daemon/tuning/jobs/workload.h"

#include <algorithm>
#include <utility>

#include "codegen/package/package.h"
#include "daemon/tuning/jobs/exercise.h"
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
  explicit TrialHost(std::function<void()> checkpoint = {},
                     std::map<Digest, Settings> schedules = {})
      : checkpoint_(std::move(checkpoint)), schedules_(std::move(schedules)) {}

  std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& kernel,
                                            const std::vector<Knob>&) override {
    const auto found = schedules_.find(wire::KernelId(DescribeKernel(kernel)));
    if (found == schedules_.end()) return {};
    return {{found->second}};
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
  const std::map<Digest, Settings> schedules_;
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
  Report report;
  ReportPackage(WritePackage({&named}, host).programs, report);
  WriteReport(report, host);
  return {name, std::move(host.files)};
}

Workload::Workload(Model model, CompilerOptions options, std::function<void()> checkpoint)
    : model_(std::move(model)), options_(std::move(options)), checkpoint_(std::move(checkpoint)) {
  options_.passes.dump = options_.api.self_test = false;
  options_.quantization.reset();
  TrialHost host(checkpoint_);
  Compilation c(options_, host, host);
  program_ = std::move(LowerModel(model_, c).front());
  for (const Layer& layer : program_->layers) weight_bytes_ += BlockBytes(layer);

  for (const KernelChoice& choice : c.kernels.choices()) {
    const Emitter* emitter = choice.current().emitter;
    KernelSpec spec = choice.current().kernel->spec;
    Settings schedule = std::exchange(spec.schedule, {});
    std::vector<Knob> knobs = emitter->Knobs(spec);
    const auto has_choice = [](const Knob& knob) { return knob.choices.size() > 1; };
    if (std::none_of(knobs.begin(), knobs.end(), has_choice)) continue;
    spec.schedule = std::move(schedule);
    const v1::KernelDescription description =
        DescribeKernel(IdentifyKernel(emitter->name(), spec, options_.api.threads));
    const Digest id = wire::KernelId(description);
    auto kernel = std::ranges::find(kernels_, id, &TunableKernel::id);
    if (kernel == kernels_.end()) {
      kernel =
          kernels_.insert(kernel, {description, id, emitter, std::move(spec), std::move(knobs)});
    }
    for (const KernelChoice::Call& call : choice.calls) kernel->layers.push_back(call.layer);
  }
}

double Workload::Estimate(size_t layer) const {
  constexpr int64_t kMacsPerElementMoved = 4;
  if (const double cycles = program_->layers[layer].kernel->cycles; cycles > 0) return cycles;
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

  const int64_t flash_limit = LimitsOn(program_->target, options_.limits).flash_bytes;
  if (flash_limit > 0 && extra_weights > 0 &&
      extra_weights > (flash_limit - weight_bytes_) / std::ssize(kernel.layers)) {
    return false;
  }
  const int64_t ram_limit = LimitsOn(program_->target, options_.limits).ram_bytes;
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
  TrialHost host(checkpoint_, schedules);
  Compilation c(options, host, host);
  const Programs programs = LowerModel(model_, c);
  if (HasSeparateLayers() && !RunsLayersSeparately(*programs[0])) return std::nullopt;
  const CompilerResult result = PackageStage(programs, c);
  if (std::ranges::count(result.kernels, KernelUse::kTunedTooBig, &KernelUse::tuning) > 0)
    return std::nullopt;
  WriteReport(result.report, host);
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
