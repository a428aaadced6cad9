#include "driver/kernel_identity.h"

#include "driver/options.h"
#include "passes/ir/print.h"
#include "support/text.h"

namespace ingot {

KernelIdentity IdentifyKernel(std::string_view emitter, const KernelSpec& spec, int threads) {
  KernelIdentity identity{.emitter = std::string(emitter),
                          .target = spec.target.name,
                          .goal = std::string(GoalName(spec.goal)),
                          .threads = threads,
                          .facts = spec.facts};
  const Graph& graph = spec.graph;
  const std::string text = Print(graph);
  for (const std::string_view line : SplitLines(text)) identity.operations.emplace_back(line);
  for (const ValueInfo& value : graph.values) {
    const bool is_literal = value.is_stored() && value.constant->is_literal();
    if (value.producer < 0 && !is_literal) identity.operands.push_back(value.type);
  }
  identity.operands.push_back(graph.type(graph.outputs[0]));
  return identity;
}

}  // namespace ingot
