#include "daemon/pipeline/compiler.h"

#include "codegen/package/package.h"
#include "daemon/pipeline/memory_limits.h"
#include "daemon/pipeline/pass_selection.h"
#include "daemon/pipeline/stages.h"
#include "passes/import/import.h"

namespace ingot {
namespace {

// Lets a compile be cancelled while it writes large files.
class CheckpointingSink final : public FileSink {
 public:
  CheckpointingSink(FileSink& sink, CompilerHost& host) : sink_(sink), host_(host) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    sink_.Write(name, [&](const Append& append) {
      produce([&](std::string_view piece) {
        host_.Checkpoint("packing");
        append(piece);
      });
    });
  }

 private:
  FileSink& sink_;
  CompilerHost& host_;
};

std::vector<LayerReport> ReportLayers(const CompiledProgram& compiled,
                                      const WeightLayout& weights) {
  std::vector<LayerReport> reports;
  for (size_t index = 0; index < compiled.program.steps.size(); ++index) {
    const Step& step = compiled.program.steps[index];
    if (step.kind != Step::kKernel) continue;
    const Layer& layer = compiled.layers[step.group];
    const Graph& group = compiled.program.groups[step.group];
    LayerReport report{.nodes = layer.nodes,
                       .emitter = layer.kernel->emitter,
                       .symbol = compiled.name + "_" + layer.kernel->id,
                       .outputs = {group.type(group.outputs[0])},
                       .macs = layer.macs,
                       .live_bytes = compiled.arena.live_bytes[index],
                       .weight_bytes = weights.layer_bytes[step.group]};
    for (const ValueId input : group.inputs) report.inputs.push_back(group.type(input));
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace

Model ImportModel(const Bytes& file, const CompilerOptions& options, CompilerHost& host,
                  std::vector<Diagnostic>& notes) {
  return Import(file,
                {.input_shapes = options.input_shapes,
                 .bindings = options.bindings,
                 .cut_at = options.cut_at,
                 .states = options.states,
                 .read_file = [&](const std::string& path) { return host.ReadFile(path); },
                 .checkpoint = [&] { host.Checkpoint("importing"); }},
                notes);
}

CompilerResult PackageModel(const CompiledProgram& compiled, const CompilerOptions& options,
                            CompilerHost& host, FileSink& sink) {
  CheckpointingSink checked(sink, host);
  Package package = WritePackage(compiled, checked);
  CheckFlash(compiled, package.weights, options);
  return {.report = std::move(package.report), .layers = ReportLayers(compiled, package.weights)};
}

CompilerResult CompileModel(const Bytes& model, const CompilerOptions& options, CompilerHost& host,
                            FileSink& sink) {
  // A mistyped option is refused before a large model is read.
  ParseTarget(options.target, options.float_abi);
  const PassSelection checked(options);

  std::vector<Diagnostic> notes;
  const auto compiled = LowerModel(ImportModel(model, options, host, notes), options, host, sink);
  CompilerResult result = PackageModel(*compiled, options, host, sink);
  result.diagnostics = std::move(notes);
  return result;
}

}  // namespace ingot
