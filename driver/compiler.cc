#include "driver/compiler.h"

#include <algorithm>
#include <list>

#include "codegen/target/target_list.h"
#include "driver/layer_numbers.h"
#include "driver/stages.h"
#include "passes/import/import.h"
#include "passes/rewrite/passes.h"

namespace ingot {
namespace {

// Calls `compile` with each labelled shape, or once without a label.
template <typename Compile>
void ForEachShape(const CompilerOptions& options, Compile compile) {
  if (options.shapes.empty()) compile(LabelledShapes{});
  for (const LabelledShapes& shape : options.shapes) {
    try {
      compile(shape);
    } catch (const Error& error) {
      std::vector<Diagnostic> diagnostics = error.diagnostics();
      for (Diagnostic& one : diagnostics)
        one.notes.push_back(fmt::format("at the shape '{}'", shape.label));
      throw Error(std::move(diagnostics));
    }
  }
}

// One program that holds `model` for each of `targets`, the first of which is c's.
CompilerResult CompileForEachCpu(const ImportedModel& model, const std::vector<Target>& targets,
                                 Compilation& c) {
  std::list<Compilation> others;
  Programs programs;
  for (const Target& target : targets) {
    CompilerOptions options = c.options;
    options.target = target.name;
    Compilation& own = programs.empty() ? c : others.emplace_back(options, c.host, c.sink);
    ImportedModel copy = model;
    copy.label = fmt::format("cpu{}", programs.size());
    Programs one;
    one.push_back(LowerStage(RewriteStage(std::move(copy), own), own));
    FitStage(one, own);
    programs.push_back(std::move(one[0]));
  }
  return PackageStage(programs, c);
}

// Crossed products pack weights in their own way, and only for some shapes and values. So they
// cannot serve weights that several shapes share, or that are replaced later.
Target KernelTarget(Target target, const CompilerOptions& options) {
  if (options.shapes.size() > 1 || options.api.has_replaceable_weights())
    target.spare_adders = false;
  return target;
}

}  // namespace

CompilerResult CompileModel(const Bytes& file, const CompilerOptions& options, CompilerHost& host,
                            FileSink& sink) {
  Compilation c(ResolveLayerNumbers(file, options, host), host, sink);
  const auto prepare = [&](const LabelledShapes& shape) {
    ImportedModel model = ImportStage(file, shape, c);
    return SensorStage(QuantizeStage(std::move(model), c), c);
  };
  if (const std::vector<Target> targets = ParseTargetList(options.target); !targets.empty())
    return CompileForEachCpu(prepare({}), targets, c);
  Programs programs;
  ForEachShape(c.options, [&](const LabelledShapes& shape) {
    programs.push_back(LowerStage(RewriteStage(prepare(shape), c), c));
  });
  FitStage(programs, c);
  return PackageStage(programs, c);
}

Programs LowerModel(Model model, Compilation& c) {
  Programs programs;
  programs.push_back(LowerStage(RewriteStage({std::move(model)}, c), c));
  FitStage(programs, c);
  return programs;
}

Compilation::Compilation(const CompilerOptions& given, CompilerHost& host, FileSink& sink)
    : options(SettleOptions(given)),
      target(ParseTarget(options.target, options.float_abi)),
      host(host),
      sink(sink),
      kernels(KernelTarget(target, options), options.goal, options.api.threads,
              Runs("tuned-kernels"), host) {}

bool Compilation::Runs(std::string_view pass) const {
  return std::ranges::find(AllPasses(), pass, &Pass::name)->level <= options.passes.level &&
         std::ranges::count(options.passes.disabled, pass) == 0;
}

ImportedModel ImportStage(const Bytes& file, const LabelledShapes& shape, Compilation& c) {
  ImportOptions options = c.options.model;
  options.npu = c.target.npu;
  for (const auto& [input, sizes] : shape.input_shapes) options.input_shapes[input] = sizes;
  ImportedModel imported{.label = shape.label};
  const auto note_node = [&](const std::string& node, std::string_view type,
                             std::string_view result) {
    imported.node_results[node] = result;
    if (c.options.quantization) imported.node_types[node] = type;
  };
  imported.model =
      Import(file, options, c.result.diagnostics,
             {.note_node = note_node,
              .read_file = [&](const std::string& path) { return c.host.ReadFile(path); },
              .checkpoint = [&] { c.host.Checkpoint("importing"); }});
  return imported;
}

}  // namespace ingot
