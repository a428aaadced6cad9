#include "driver/kernel_identity.h"

#include "driver/options.h"

namespace ingot {
namespace {

std::string Sliding(std::string_view name, const Window& w) {
  return fmt::format("{} size=[{}] stride=[{}] dilation=[{}] pad=[{}][{}]", name,
                     fmt::join(w.size, ","), fmt::join(w.stride, ","), fmt::join(w.dilation, ","),
                     fmt::join(w.pad_before, ","), fmt::join(w.pad_after, ","));
}

std::string OperationWords(const Node& node) {
  if (const auto* conv = node.as<op::Conv>()) return Sliding("conv", conv->window);
  if (const auto* conv = node.as<op::QConv>()) return Sliding("qconv", conv->window);
  if (const auto* pool = node.as<op::Pool>()) return Sliding("pool", pool->window);
  if (const auto* pool = node.as<op::QAveragePool>()) return Sliding("qaverage_pool", pool->window);
  if (const auto* map = node.as<op::Map>()) return std::string(InfoOf(map->fn).name);
  return node.as<op::MatMul>() ? "matmul" : "other";
}

}  // namespace

KernelIdentity IdentifyKernel(std::string_view emitter, const KernelSpec& spec, int threads) {
  KernelIdentity identity{.emitter = std::string(emitter),
                          .target = spec.target.tuned_name(),
                          .goal = std::string(GoalName(spec.goal)),
                          .threads = threads,
                          .operations = {"version 2"},
                          .facts = spec.facts};
  // These choose among forms of one kernel's arithmetic, which share their schedules.
  std::erase_if(identity.facts, [](const auto& fact) { return fact.first.starts_with("proved_"); });
  const Graph& graph = spec.graph;
  for (const Node& node : graph.nodes) {
    const TensorType& result = graph.type(node.results[0]);
    identity.operations.push_back(fmt::format("{} -> {}[{}]", OperationWords(node),
                                              DTypeName(result.dtype),
                                              fmt::join(result.shape, ",")));
  }
  for (const ValueInfo& value : graph.values) {
    const bool is_literal = value.is_stored() && value.constant->is_literal();
    if (value.producer < 0 && !is_literal) identity.operands.push_back(value.type);
  }
  identity.operands.push_back(graph.type(graph.outputs[0]));
  return identity;
}

}  // namespace ingot
