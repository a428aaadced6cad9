#include "codegen/package/package.h"

#include <algorithm>
#include <cmath>

#include "codegen/package/shape_functions.h"
#include "codegen/package/shared_scratch.h"
#include "driver/stages.h"
#include "driver/timing.h"
#include "driver/update_check.h"
#include "passes/memory/lifetimes.h"
#include "support/boards.h"
#include "support/platforms/platforms.h"

namespace ingot {
namespace {

// An archive is put together in memory, and its weights go through a C compiler.
constexpr size_t kLargestArchivedFile = size_t{1} << 30;

// Passes files on, lets the compile be cancelled meanwhile, and keeps copies for an archive.
class PackageSink final : public FileSink {
 public:
  explicit PackageSink(Compilation& c) : library{c.options.name}, c_(c) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    if (name.ends_with(".c")) library.sources.push_back(name);
    c_.sink.Write(name, [&](const Append& append) { produce(Passing(name, append)); });
  }

  void WriteBlocks(const std::string& name,
                   const std::function<void(BlockWriter&)>& produce) override {
    c_.host.Checkpoint("packing");
    c_.sink.WriteBlocks(name, [&](BlockWriter& writer) {
      if (!c_.options.outputs.archive) return produce(writer);
      BlockWriter every_byte(Passing(name, writer.append));
      produce(every_byte);
    });
  }

  std::map<std::string, std::string> copies;
  PlatformLibrary library;

 private:
  Append Passing(const std::string& name, const Append& append) {
    const bool is_code = name.ends_with(".c") && name != library.name + "_weights.c";
    return [this, &name, &append, is_code](std::string_view piece) {
      c_.host.Checkpoint("packing");
      append(piece);
      if (is_code && !c_.options.outputs.platforms.empty()) library.uses_libm |= UsesLibm(piece);
      if (!c_.options.outputs.archive) return;
      if (copies[name].append(piece).size() <= kLargestArchivedFile) return;
      Fail(code::kOverLimit, "--emit mlf takes up to 1 GiB of C, and {} is larger", name);
    };
  }

  Compilation& c_;
};

PortReport ReportPort(const Port& port, const TensorType& type) {
  PortReport report{port.name,       type, {}, port.signature_name, port.sample_rate, port.labels,
                    port.least_shape};
  if (port.quantization)
    report.quantization = {{port.quantization->scale, port.quantization->zero_point}};
  return report;
}

// Kernels keep their arrays in scratch, so their frames, with the C library's, stay within a fixed
// allowance. Only the run function's argument lists and row counters grow with the model.
int64_t StackBound(const CompiledProgram& compiled) {
  constexpr int64_t kFrames = 1024;
  size_t most = 0;
  for (const Step& step : compiled.program.steps) {
    size_t words = step.inputs.size() + step.outputs.size();
    for (const int32_t group : step.Groups()) words += 4 + compiled.layers[group].blocks.size();
    most = std::max(most, words);
  }
  return kFrames + 4 * static_cast<int64_t>(most);
}

// Gives each layer the arena's buffers that it is the first to need.
void ReportArenaBlocks(const Program& program, std::vector<LayerReport>& layers) {
  if (layers.empty()) return;
  std::vector<int> layers_before = {0};  // Each step, and the end.
  for (const Step& step : program.steps)
    layers_before.push_back(layers_before.back() + static_cast<int>(step.Groups().size()));
  const auto count_before = [&](int step) {
    return layers_before[std::clamp<int>(step, 0, program.steps.size())];
  };
  const int last_layer = static_cast<int>(layers.size()) - 1;

  const std::vector<Lifetime> lifetimes = LifetimesOf(program);
  for (size_t id = 0; id < lifetimes.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.space != Space::kArena || !lifetimes[id].used()) continue;
    const int first = std::min(count_before(lifetimes[id].first), last_layer);
    const int last = std::clamp(count_before(lifetimes[id].last + 1) - 1, first, last_layer);
    layers[first].blocks.push_back({buffer.type, buffer.offset, last - first + 1});
  }
}

void DescribeForUpdates(const KernelSpec& spec, LayerReport& report) {
  for (const ValueInfo& value : spec.graph.values) {
    if (value.producer < 0) report.operands += value.type.ToString() + " ";
  }
  report.operands += "to " + report.outputs[0].ToString();
  for (const auto& [fact, value] : spec.facts)
    report.assumes += fmt::format("{}{}={}", report.assumes.empty() ? "" : " ", fact, value);
}

std::vector<LayerReport> ReportLayers(const CompiledProgram& compiled,
                                      const WeightLayout& weights) {
  std::vector<LayerReport> reports;
  for (size_t index = 0; index < compiled.program.steps.size(); ++index) {
    for (const int32_t id : compiled.program.steps[index].Groups()) {
      const Layer& layer = compiled.layers[id];
      const Graph& group = compiled.program.groups[id];
      LayerReport report{.nodes = layer.nodes,
                         .emitter = layer.kernel->emitter,
                         .kernel = layer.kernel->id,
                         .outputs = {group.type(group.outputs[0])},
                         .macs = layer.macs,
                         .live_bytes = compiled.arena.live_bytes[index],
                         .weight_bytes = weights.layer_bytes[id],
                         .cycles_estimate = std::llround(layer.kernel->cycles)};
      for (const ValueId input : group.inputs) report.inputs.push_back(group.type(input));
      if (compiled.api.has_replaceable_weights()) DescribeForUpdates(layer.kernel->spec, report);
      reports.push_back(std::move(report));
    }
  }
  ReportArenaBlocks(compiled.program, reports);
  return reports;
}

ProgramReport ReportProgram(const CompiledProgram& compiled, const WeightLayout& weights) {
  ProgramReport report{.label = compiled.label,
                       .arena_bytes = PortLayout(compiled).arena_bytes,
                       .fast_arena_bytes = compiled.arena.fast_bytes,
                       .state_bytes = compiled.arena.state_bytes,
                       .layers = ReportLayers(compiled, weights)};
  for (size_t i = 0; i < compiled.model.inputs.size(); ++i)
    report.inputs.push_back(ReportPort(compiled.model.inputs[i], compiled.InputType(i)));
  for (size_t i = 0; i < compiled.model.outputs.size(); ++i)
    report.outputs.push_back(ReportPort(compiled.model.outputs[i], compiled.OutputType(i)));
  if (compiled.external_io) report.run_io_arena_bytes = compiled.arena.bytes;
  if (compiled.api.shared_scratch) {
    const ScratchSplit split(compiled);
    report.own_arena_bytes = split.own_bytes;
    report.scratch_bytes = split.scratch_bytes;
  }
  if (!compiled.target.may_be_posix()) report.stack_bytes = StackBound(compiled);
  if (compiled.target.is_microcontroller()) report.cycles_estimate = EstimateCycles(compiled);
  return report;
}

}  // namespace

void ReportPackage(const PlacedPrograms& programs, Report& report) {
  const CompiledProgram& first = *programs.front().compiled;
  report.name = first.Library();
  report.target = first.target.name;
  if (first.target.board) report.board = first.target.board->name;
  if (first.target.is_microcontroller()) report.estimate_basis = EstimateBasis(first.target);
  report.cflags = first.target.cflags;
  report.threads = first.arena_options.threads;
  report.ldflags = {"-lm"};
  if (report.threads > 1 && first.target.may_be_posix()) report.ldflags.emplace_back("-pthread");
  report.weight_bytes = programs.front().weights.bytes;
  report.weights_layout = fmt::format("{:016x}", programs.front().weights.id);
  for (const auto& [compiled, weights] : programs)
    report.programs.push_back(ReportProgram(*compiled, weights));
}

std::vector<const CompiledProgram*> PointersTo(const Programs& programs) {
  std::vector<const CompiledProgram*> pointers;
  for (const auto& program : programs) pointers.push_back(program.get());
  return pointers;
}

CompilerResult PackageStage(const Programs& programs, Compilation& c) {
  PackageSink sink(c);
  Package package = WritePackage(PointersTo(programs), sink, c.options.outputs.link_parts);
  CompilerResult result = std::move(c.result);
  result.link_parts = std::move(package.link_parts);
  ReportPackage(package.programs, result.report);
  if (c.options.outputs.update_of) CheckUpdate(result.report, *c.options.outputs.update_of);
  for (const std::string& platform : c.options.outputs.platforms) {
    for (const auto& [path, text] : PlatformLibraryFiles(platform, sink.library))
      c.sink.WriteText(path, text);
  }
  for (const KernelChoice& choice : c.kernels.choices()) {
    KernelUse& use = result.kernels.emplace_back(choice.current().use);
    if (choice.chosen != 0 && choice.candidates[0].use.tuning == KernelUse::kTuned)
      use.tuning = KernelUse::kTunedTooBig;
  }
  if (c.options.outputs.archive) {
    if (HasVaryingPorts(programs[0]->model) ||
        std::ranges::any_of(programs[0]->program.groups,
                            [](const Graph& g) { return !g.sizes.empty(); })) {
      throw Error({.code = code::kInvalidOption,
                   .message = "an archive's tensors have fixed shapes, but this model's vary",
                   .hint = "give each input one shape and --cut-at before sizes that data decides, "
                           "or use the C without --emit mlf"});
    }
    DiscardingSink nowhere;
    sink.copies[c.options.name + ".json"] = WriteReport(result.report, nowhere);
    WriteModelLibrary(*programs[0], sink.copies, result.report.weight_bytes,
                      *c.options.outputs.archive, c.sink);
  }
  return result;
}

}  // namespace ingot
