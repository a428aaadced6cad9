#include "passes/rewrite/rewriter.h"

#include <algorithm>

#include "passes/ir/print.h"
#include "passes/ir/size.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// Rules see bounds, and know nothing of sizes that vary. So a replacement is used only if it could
// be built, and has the sizes of the node.
Value ReplaceIfSizesHold(const Site& site, const Rule& rule) {
  const Value kept = site.Keep();
  const auto first_new = static_cast<ValueId>(site.b.graph().values.size());
  try {
    const Value replacement = rule(site);
    if (replacement && SizesOfAxes(replacement) == SizesOfAxes(kept)) return replacement;
  } catch (const Error& error) {
    const std::string& kind = error.diagnostic().code;
    if (kind != code::kDynamicShape && kind != code::kInvalidModel) throw;
  }
  site.b.TakeChecks(first_new);
  return {};
}

}  // namespace

bool Site::IsOnlyReader(int operand) const {
  const std::vector<int32_t>& readers = consumers[node.operands[operand]];
  return readers.front() == readers.back();
}

Graph Rewrite(const Graph& graph, const Rule& rule, FoldPolicy policy) {
  const auto descend = [&](Builder& into, Op op, const std::vector<Value>& operands) {
    for (GraphPtr* subgraph : SubgraphsOf(op))
      *subgraph = std::make_shared<const Graph>(Rewrite(**subgraph, rule, policy));
    return into.AddMany(std::move(op), operands);
  };
  Builder b(policy);
  std::vector<Value> inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(b.Input(graph.type(input)));
  return b.Finish(RewriteInto(b, graph, inputs, rule, descend));
}

std::vector<Value> RewriteInto(Builder& b, const Graph& graph, const std::vector<Value>& arguments,
                               const Rule& rule, const ControlRule& control) {
  const std::vector<std::vector<int32_t>> consumers = graph.Consumers();
  std::vector<Value> mapped(graph.values.size());
  for (size_t i = 0; i < arguments.size(); ++i) mapped[graph.inputs[i]] = arguments[i];
  const auto map = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) {
      values.push_back(mapped[id] ? mapped[id] : b.Const(*graph.values[id].constant));
    }
    return values;
  };

  for (const Node& node : graph.nodes) {
    b.SetOrigin(node.origin);
    if (IsControl(node.op)) {
      const std::vector<Value> results = control(b, node.op, map(node.operands));
      for (size_t i = 0; i < results.size(); ++i) mapped[node.results[i]] = results[i];
      continue;
    }
    const Site site{graph, node, consumers, b, map(node.operands)};
    const Value replacement = b.has_sizes() ? ReplaceIfSizesHold(site, rule) : rule(site);
    if (replacement && replacement.type() != graph.type(node.results[0])) {
      Fail(code::kInternal, "a rewrite of {} gives {} in place of {}", Describe(node.op),
           replacement.type().ToString(), graph.type(node.results[0]).ToString());
    }
    mapped[node.results[0]] = replacement ? replacement : site.Keep();
  }
  return map(graph.outputs);
}

}  // namespace ingot
