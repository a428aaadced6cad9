#include "codegen/package/model_source.h"
#include "codegen/package/self_test.h"
#include "driver/kernel_lowering.h"
#include "driver/memory_limits.h"
#include "driver/pass_selection.h"
#include "driver/stages.h"
#include "passes/group/partition.h"
#include "passes/ir/print.h"
#include "passes/memory/order.h"
#include "passes/rewrite/passes.h"

namespace ingot {
namespace {

constexpr int kMostThreads = 256;

Goal GoalOf(const CompilerOptions& options) {
  if (options.optimize == "speed") return Goal::kSpeed;
  if (options.optimize == "size") return Goal::kSize;
  if (options.optimize == "ram") return Goal::kRam;
  Fail(code::kInvalidOption, "--optimize takes speed, size or ram, not '{}'", options.optimize);
}

class ModelLowering {
 public:
  ModelLowering(const CompilerOptions& options, CompilerHost& host, FileSink& sink)
      : options_(options),
        host_(host),
        sink_(sink),
        passes_(options),
        target_(ParseTarget(options.target, options.float_abi)),
        lowering_(target_, GoalOf(options), passes_.IsOn("tuned-kernels"), host),
        accepts_([this](const Graph& group) { return lowering_.TunedFor(group) != nullptr; }) {
    if (options.threads < 1 || options.threads > kMostThreads) {
      Fail(code::kInvalidOption, "--threads takes 1 to {}, not {}", kMostThreads, options.threads);
    }
  }

  std::unique_ptr<CompiledProgram> Run(Model model) {
    auto compiled = std::make_unique<CompiledProgram>(
        CompiledProgram{.name = options_.name,
                        .target = target_,
                        .external_io = options_.external_io,
                        .incbin = options_.incbin.value_or(target_.system == System::kLinux),
                        .model = std::move(model)});
    if (options_.self_test) compiled->self_test = SelfTestAnswers(compiled->model);
    RewriteGraph(compiled->model.graph);
    Group(*compiled);
    for (const Graph& group : compiled->program.groups) {
      host_.Checkpoint("lowering");
      compiled->layers.push_back(lowering_.Lower(group));
    }
    Plan(*compiled);
    return compiled;
  }

 private:
  void Dump(std::string_view pass, const std::function<std::string()>& text) {
    if (options_.dump_passes)
      sink_.WriteText(fmt::format("{}.passes/{:02}-{}.txt", options_.name, dumps_++, pass), text());
  }

  void RewriteGraph(Graph& graph) {
    const auto print = [&] { return Print(graph); };
    Dump("import", print);
    for (const Pass& pass : AllPasses()) {
      if (pass.rewrite == nullptr || !passes_.IsOn(pass.name)) continue;
      host_.Checkpoint("rewriting");
      graph = pass.rewrite(graph, {.hosted = target_.has_ample_memory()});
      Dump(pass.name, print);
    }
    graph = DecomposeUnclaimed(graph, accepts_);
    Dump("decompose", print);
  }

  void Group(CompiledProgram& compiled) {
    const auto partition = [&](const Graph& graph) {
      host_.Checkpoint("grouping");
      std::vector<Task> tasks = Partition(graph, accepts_, passes_.IsOn("fuse"));
      return passes_.IsOn("order-layers") ? OrderForMemory(graph, std::move(tasks))
                                          : std::move(tasks);
    };
    compiled.program = BuildProgram(compiled.model,
                                    {partition, options_.external_io, passes_.IsOn("alias-views")});
    Dump("fuse", [&] {
      std::string text;
      for (const Graph& group : compiled.program.groups) text += Print(group) + "\n";
      return text;
    });
  }

  // With --optimize ram, or else only as far as a limit demands.
  std::optional<int64_t> ChainThreshold() const {
    const int64_t limit = RamLimit(target_, options_);
    if (!passes_.IsOn("row-chains")) return std::nullopt;
    if (GoalOf(options_) == Goal::kRam) return 0;
    return limit > 0 ? std::optional(limit) : std::nullopt;
  }

  void Plan(CompiledProgram& compiled) {
    host_.Checkpoint("planning");
    std::vector<KernelNeeds> needs;
    for (const Layer& layer : compiled.layers) needs.push_back(NeedsOf(*layer.kernel));
    compiled.arena_options = {
        .alignment = target_.alignment(),
        .preferred_alignment = target_.has_ample_memory() ? 64 : 4,
        .threads = options_.threads,
        .reserved_bytes = ReservedArenaBytes(options_.threads, options_.fast_arena > 0),
        .alias = passes_.IsOn("alias-views"),
        .overlap = passes_.IsOn("overlap-buffers"),
        .fast_bytes = options_.fast_arena,
        .chain_above = ChainThreshold()};
    compiled.arena = PlanArena(compiled.program, needs, compiled.arena_options);
    CheckRam(compiled, options_);
  }

  const CompilerOptions& options_;
  CompilerHost& host_;
  FileSink& sink_;
  PassSelection passes_;
  Target target_;
  KernelLowering lowering_;
  Accepts accepts_;
  int dumps_ = 0;
};

}  // namespace

std::unique_ptr<CompiledProgram> LowerModel(Model model, const CompilerOptions& options,
                                            CompilerHost& host, FileSink& sink) {
  return ModelLowering(options, host, sink).Run(std::move(model));
}

}  // namespace ingot
