#include "driver/compiler.h"

#include "codegen/package/package.h"
#include "driver/arena_report.h"
#include "driver/memory_limits.h"
#include "driver/model_library.h"
#include "driver/pass_selection.h"
#include "driver/shapes.h"
#include "driver/stages.h"
#include "passes/import/import.h"

namespace ingot {
namespace {

constexpr const char* kTightFlash = "tight-flash";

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
    for (const int32_t id : compiled.program.steps[index].Groups()) {
      const Layer& layer = compiled.layers[id];
      const Graph& group = compiled.program.groups[id];
      LayerReport report{
          .nodes = (compiled.label.empty() ? "" : compiled.label + ": ") + layer.nodes,
          .emitter = layer.kernel->emitter,
          .symbol = compiled.Library() + "_" + layer.kernel->id,
          .outputs = {group.type(group.outputs[0])},
          .macs = layer.macs,
          .live_bytes = compiled.arena.live_bytes[index],
          .weight_bytes = weights.layer_bytes[id]};
      for (const ValueId input : group.inputs) report.inputs.push_back(group.type(input));
      reports.push_back(std::move(report));
    }
  }
  ReportArenaBlocks(compiled.program, reports);
  return reports;
}

CompilerResult PackagePrograms(const std::vector<const CompiledProgram*>& programs,
                               const CompilerOptions& options, CompilerHost& host, FileSink& sink) {
  CheckpointingSink checked(sink, host);
  Package package = WritePackage(programs, checked, options.link_parts);
  CompilerResult result{.report = std::move(package.report),
                        .link_parts = std::move(package.link_parts)};
  for (const auto& [compiled, weights] : package.programs) {
    CheckFlash(*compiled, weights, options);
    for (LayerReport& layer : ReportLayers(*compiled, weights))
      result.layers.push_back(std::move(layer));
  }
  return result;
}

}  // namespace

Model ImportModel(const Bytes& file, const CompilerOptions& options, CompilerHost& host,
                  std::vector<Diagnostic>& notes) {
  std::map<std::string, std::string> types;
  const auto note_node = [&](const std::string& node, std::string_view type) {
    if (options.quantize) types[node] = type;
  };
  Model model = Import(file,
                       {.input_shapes = options.input_shapes,
                        .bindings = options.bindings,
                        .cut_at = options.cut_at,
                        .signature = options.signature,
                        .states = options.states,
                        .custom_operators = options.custom_operators,
                        .note_node = note_node,
                        .read_file = [&](const std::string& path) { return host.ReadFile(path); },
                        .checkpoint = [&] { host.Checkpoint("importing"); }},
                       notes);
  if (!options.quantize) return model;
  return options.quantize(std::move(model), types, options.name, notes);
}

CompilerResult PackageModel(const CompiledProgram& compiled, const CompilerOptions& options,
                            CompilerHost& host, FileSink& sink) {
  return PackagePrograms({&compiled}, options, host, sink);
}

CompilerResult CompileModel(const Bytes& model, const CompilerOptions& given, CompilerHost& host,
                            FileSink& sink) {
  const CompilerOptions options = OptionsForModelLibrary(given);
  // A mistyped option is refused before a large model is read.
  CheckNames(options);
  ParseTarget(options.target, options.float_abi);
  const PassSelection checked(options);

  std::vector<Diagnostic> notes;
  const auto lower = [&](const CompilerOptions& shaped) {
    return LowerModel(ImportModel(model, shaped, host, notes), shaped, host, sink);
  };
  auto owned = LowerEachShape(options, lower);
  if (options.optimize == "speed" && MayExceedFlash(owned, options)) {
    CompilerOptions smaller = options;
    smaller.optimize = "size";
    notes.clear();
    owned = LowerEachShape(smaller, lower);
    const bool is_tight = MayExceedFlash(owned, options);
    notes.push_back(
        {.severity = is_tight ? Severity::kWarning : Severity::kNote,
         .code = kTightFlash,
         .message = is_tight ? "even the smallest code may not fit the flash beside the weights"
                             : "the fastest code may not fit the flash, so this is the smallest",
         .hint = "--emit lib gives the exact size; a higher --flash-limit keeps the fastest code"});
  }
  std::vector<const CompiledProgram*> programs;
  for (const auto& program : owned) programs.push_back(program.get());
  CompilerResult result = options.model_library
                              ? PackageModelLibrary(*programs[0], options, host, sink)
                              : PackagePrograms(programs, options, host, sink);
  result.diagnostics = std::move(notes);
  return result;
}

}  // namespace ingot
