#include "passes/group/settle_sizes.h"

#include <algorithm>
#include <numeric>

#include "passes/ir/extents.h"
#include "passes/rewrite/rewriter.h"

namespace ingot {
namespace {

// Winograd's method mixes all of a patch into each of its results, so a whole patch past the end
// must hold padding.
constexpr int64_t kPatchReach = 6;

Value WithFringe(const Site& site) {
  const Window* window = WindowIn(site.node.op);
  if (window == nullptr) return {};
  std::vector<Value> in = site.operands;
  const bool in_patches = site.node.as<op::Conv>() && window->size == Shape{3, 3};
  int64_t width = 0;
  for (int i = 0; i < window->rank(); ++i) {
    if (in[0].varies(i + 1))
      width = std::max({width, window->pad_after[i], in_patches ? kPatchReach : 0});
  }
  if (width == 0) return {};
  // A zero point is data; other paddings belong to the operation.
  const Tensor padding = PaddingOf(site.node.op, in[0].dtype()).value();
  const Constant fill = site.node.as<op::QConv>() ? Constant(padding) : Constant::Literal(padding);
  in[0] = site.b.Add(op::Fringe{width}, {in[0], site.b.Const(fill)});
  return site.b.Add(site.node.op, in);
}

// Later readers take the tensor with its fringe, so that the fringe can be written in place.
void ReadThroughFringes(Graph& graph) {
  std::vector<ValueId> latest(graph.values.size());
  std::iota(latest.begin(), latest.end(), 0);
  for (Node& node : graph.nodes) {
    for (ValueId& operand : node.operands) {
      while (!WindowIn(node.op) && latest[operand] != operand) operand = latest[operand];
    }
    if (node.as<op::Fringe>()) latest[node.operands[0]] = node.results[0];
  }
}

void DissolveVaryNodes(Graph& graph) {
  const std::vector<std::vector<int32_t>> consumers = graph.Consumers();
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (GraphPtr* subgraph : SubgraphsOf(node->op)) {
      Graph inner = **subgraph;
      DissolveVaryNodes(inner);
      *subgraph = std::make_shared<const Graph>(std::move(inner));
    }
    if (!node->as<op::Vary>()) continue;
    // What only this node reads need not be computed past its sizes, if those are known by then.
    const ValueInfo& result = graph.values[node->results[0]];
    ValueInfo& source = graph.values[node->operands[0]];
    const bool is_own = consumers[node->operands[0]].size() == 1 && source.producer >= 0 &&
                        !IsControl(graph.nodes[source.producer].op);
    for (int axis = 0; is_own && axis < result.extents.size(); ++axis) {
      const ValueId extent = result.extents[axis];
      if (extent < 0 || source.extent(axis) >= 0 ||
          graph.values[extent].producer >= source.producer)
        continue;
      source.extents.resize(result.extents.size(), -1);
      source.extents[axis] = extent;
    }
    node->op = op::Reshape{result.type.shape};
    node->operands.pop_back();
  }
  ReadThroughFringes(graph);
}

bool HasVaryNodes(Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](Node& node) {
    return node.as<op::Vary>() || std::ranges::any_of(SubgraphsOf(node.op), [](GraphPtr* inner) {
             Graph copy = **inner;
             return HasVaryNodes(copy);
           });
  });
}

}  // namespace

Graph SettleSizes(Graph graph) {
  if (!HasVaryNodes(graph)) return graph;
  graph = Rewrite(graph, WithFringe, {.always_bytes = 8, .growth = 1});
  DissolveVaryNodes(graph);
  return graph;
}

}  // namespace ingot
