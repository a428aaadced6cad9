#include "codegen/package/layer_digests.h"
#include "codegen/package/self_test.h"
#include "driver/stages.h"
#include "passes/group/partition.h"
#include "passes/ir/print.h"
#include "passes/memory/order.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/split_layers.h"

namespace ingot {
namespace {

// The most that a callback reads for one layer, if the layer can be cut.
constexpr int64_t kLargestTileOfWeights = 16 << 10;

void DumpGraphs(std::span<const Graph> graphs, const std::string& name, std::string_view pass,
                Compilation& c) {
  if (!c.options.passes.dump) return;
  std::vector<std::string> texts;
  for (const Graph& graph : graphs) texts.push_back(Print(graph));
  c.sink.WriteText(fmt::format("{}.passes/{:02}-{}.txt", name, c.dumps++, pass),
                   fmt::format("{}", fmt::join(texts, "\n")));
}

Accepts TunedEmittersOf(const Compilation& c) {
  return [&c](const Graph& group) { return c.kernels.TunedFor(group) != nullptr; };
}

}  // namespace

std::unique_ptr<CompiledProgram> RewriteStage(ImportedModel imported, Compilation& c) {
  const ApiOptions& api = c.options.api;
  auto compiled = std::make_unique<CompiledProgram>(CompiledProgram{
      .name = c.NameAt(imported.label),
      .label = imported.label,
      .target = c.target,
      .api = api,
      .external_io = api.io == IoPlace::kExternal,
      .incbin = api.weights == WeightsForm::kTargetDefault ? c.target.system == System::kLinux
                                                           : api.weights == WeightsForm::kIncbin,
      .model = std::move(imported.model)});
  if (api.self_test) compiled->self_test = SelfTestAnswers(compiled->model);

  Graph& graph = compiled->model.graph;
  const auto dump = [&](std::string_view pass) {
    DumpGraphs({&graph, 1}, compiled->name, pass, c);
  };
  c.dumps = 0;
  dump("import");
  for (const Pass& pass : AllPasses()) {
    if (pass.rewrite == nullptr || !c.Runs(pass.name)) continue;
    c.host.Checkpoint("rewriting");
    graph = pass.rewrite(graph,
                         {.hosted = c.target.has_ample_memory(),
                          .for_speed = c.options.goal == Goal::kSpeed && !c.options.quantization &&
                                       c.options.limits.flash_bytes == 0});
    dump(pass.name);
  }
  if (const bool reads = api.weights == WeightsForm::kCallback; reads || api.steps > 0) {
    graph = SplitLayers(graph, api.steps, reads ? kLargestTileOfWeights : INT64_MAX);
    dump("split-layers");
  }
  if (c.target.vectors) c.examined.Recall(graph, c.host);
  graph = DecomposeUnclaimed(graph, TunedEmittersOf(c));
  dump("decompose");
  return compiled;
}

std::unique_ptr<CompiledProgram> LowerStage(std::unique_ptr<CompiledProgram> compiled,
                                            Compilation& c) {
  const auto partition = [&](const Graph& graph) {
    c.host.Checkpoint("grouping");
    std::vector<Task> tasks = Partition(graph, TunedEmittersOf(c), c.Runs("fuse"));
    return c.Runs("order-layers") ? OrderForMemory(graph, std::move(tasks)) : std::move(tasks);
  };
  compiled->program =
      BuildProgram(compiled->model, {partition, compiled->external_io, c.Runs("alias-views")});
  DumpGraphs(compiled->program.groups, compiled->name, "fuse", c);
  c.kernels.Lower(*compiled, c.options.shapes.size() > 1);
  c.examined.Store(c.host);
  if (compiled->api.layer_digests) AddDigestOutput(*compiled);
  return compiled;
}

}  // namespace ingot
