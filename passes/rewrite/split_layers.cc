#include "passes/rewrite/split_layers.h"

#include <algorithm>

#include "passes/rewrite/rewriter.h"

namespace ingot {
namespace {

// Tiles are whole at multiples of this many channels.
constexpr int64_t kChannelsOfTiles = 4;

int64_t TotalMacs(const Graph& graph) {
  int64_t macs = 0;
  for (Node node : graph.nodes) {
    macs += CountMacs(graph, node);
    for (const GraphPtr* inner : SubgraphsOf(node.op)) macs += TotalMacs(**inner);
  }
  return macs;
}

// Kernels cut their work along the first axis that has more than one position.
int64_t LeastRows(const Shape& result) {
  const auto long_axis =
      std::find_if(result.begin(), result.end() - 1, [](int64_t size) { return size > 1; });
  return long_axis == result.end() - 1 ? 1 : *long_axis;
}

Op WithChannels(Op op, int64_t first, int64_t count) {
  auto* conv = std::get_if<op::QConv>(&op);
  if (conv == nullptr) return op;
  const auto keep = [&](auto& each) {
    if (each.size() > 1) each = {each.begin() + first, each.begin() + first + count};
  };
  keep(conv->values.bias);
  keep(conv->values.output.rescales);
  return op;
}

Value SplitChannels(const Site& site, int64_t most_row_macs, int64_t most_weight_bytes) {
  const auto* conv = site.node.as<op::Conv>();
  const auto* quantized = site.node.as<op::QConv>();
  const bool is_product = site.node.as<op::MatMul>() != nullptr;
  if (!is_product && (conv ? conv->groups : quantized ? quantized->groups : 0) != 1) return {};
  const ValueInfo& weights = site.graph.values[site.node.operands[1]];
  if (!weights.constant) return {};

  const Shape& result = site.graph.shape(site.node.results[0]);
  const int64_t channels = result.back();
  const int64_t row_macs = CountMacs(site.graph, site.node) / LeastRows(result);
  int64_t width = channels;
  if (row_macs > most_row_macs) width = channels * most_row_macs / row_macs;
  if (weights.type.bytes() > most_weight_bytes)
    width = std::min(width, channels * most_weight_bytes / weights.type.bytes());
  if (width >= channels) return {};
  width = std::max<int64_t>(width < kChannelsOfTiles ? width : width - width % kChannelsOfTiles, 1);

  std::vector<Value> parts;
  for (int64_t first = 0; first < channels; first += width) {
    const int64_t count = std::min(width, channels - first);
    const Value some = Slice(site.operands[1], is_product ? -1 : 0, first, count);
    parts.push_back(site.b.Add(WithChannels(site.node.op, first, count), {site.operands[0], some}));
  }
  return Concat(parts, -1);
}

}  // namespace

Graph SplitLayers(const Graph& graph, int steps, int64_t most_weight_bytes) {
  const int64_t most_row_macs =
      steps > 0 ? std::max<int64_t>(TotalMacs(graph) / steps, 1) : INT64_MAX;
  return Rewrite(graph, [&](const Site& site) {
    return SplitChannels(site, most_row_macs, most_weight_bytes);
  });
}

}  // namespace ingot
