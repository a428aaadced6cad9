#include "passes/quantize/prepare.h"

#include "passes/ir/narrow.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/patterns.h"
#include "passes/rewrite/rewriter.h"

namespace ingot::quantize {
namespace {

bool IsDenseConv(Value x) {
  return x.As<op::Conv>() && x.As<op::Conv>()->groups == 1 && x.operand(1).is_stored();
}

// A pointwise convolution that adds no channels, straight after another, joins that one's weights.
// Models end this way to undo a mean shift, or to change colour space.
Value JoinPointwise(const Site& site, const std::set<std::string>& float_origins) {
  const auto* second = site.node.as<op::Conv>();
  if (second == nullptr || *second != op::Conv{Window::Of({1, 1})} || !site.IsOnlyReader(0) ||
      !site.operands[1].is_stored() || site.operands[1].dim(0) > site.operands[1].dim(-1)) {
    return {};
  }
  const auto biased = WithConstant(site.operands[0], Fn::kAdd);
  const Value first = biased ? biased->first : site.operands[0];
  if (!IsDenseConv(first) || (biased && !IsPerChannel(biased->second, first))) return {};
  const std::string origin = first.producer()->origin;
  if (float_origins.contains(origin) || float_origins.contains(site.node.origin)) return {};
  for (const ValueId id : site.graph.producer(site.node.operands[0])->operands) {
    if (biased && !site.graph.values[id].constant && site.consumers[id].size() > 1) return {};
  }

  const int64_t channels = first.dim(-1);
  const Value mix = Reshape(site.operands[1], {-1, channels});
  Shape shape = first.operand(1).shape();
  shape[0] = mix.dim(0);
  const Value weights = Reshape(MatMul(mix, Reshape(first.operand(1), {channels, -1})), shape);
  site.b.SetOrigin(origin);
  const Value joined = site.b.Add(*first.As<op::Conv>(), {first.operand(0), weights});
  if (!biased) return joined;
  return joined + MatMul(mix, Broadcast(Reshape(biased->second, {-1}), {channels}));
}

}  // namespace

Graph Prepared(Graph graph, const std::set<std::string>& float_origins) {
  for (ValueInfo& value : graph.values) {
    if (value.constant && IsFloat(value.type.dtype)) value.constant = Widened(*value.constant);
  }
  for (const auto pass : {Simplify, FindComposites, SinkTransposes, FoldPadding, FoldIntoWeights}) {
    graph = pass(graph, {});
  }
  graph = Rewrite(graph, [&](const Site& site) { return JoinPointwise(site, float_origins); });
  return FoldIntoWeights(graph, {});
}

}  // namespace ingot::quantize
