#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

namespace ingot {

// Importers fold only what does not grow much. Where memory is plentiful, masks and position tables
// are worth storing too.
Graph FoldConstants(const Graph& graph, const PassContext& context) {
  constexpr int64_t kLargestHostedTable = int64_t{16} << 20;
  if (!context.hosted) return graph;
  return Rewrite(graph, [](const Site&) { return Value(); }, {.always_bytes = kLargestHostedTable});
}

}  // namespace ingot
