#include "passes/rewrite/channel_ranges.h"

#include <algorithm>

#include "passes/ir/fixed_point.h"

namespace ingot {
namespace {

ValueRange RequantizedRange(ValueRange sum, const Requantize& output, int64_t channel) {
  const Rescale rescale = output.rescales[output.rescales.size() == 1 ? 0 : channel];
  // Rescaling keeps the order of values only as long as nothing wraps.
  const int64_t largest = (INT32_MAX >> std::max(rescale.shift, 0)) - (1 << 16);
  if (sum.low < -largest || sum.high > largest) return {output.min, output.max};
  const auto requantized = [&](ValueRange::Bound value) {
    const int64_t shifted =
        int64_t{Rescaled(static_cast<int32_t>(value), rescale)} + output.zero_point;
    return std::min<int64_t>(output.max, std::max<int64_t>(output.min, shifted));
  };
  return {requantized(sum.low), requantized(sum.high)};
}

}  // namespace

bool HasStoredFilters(const Graph& graph, const Node& node) {
  const auto* conv = node.as<op::QConv>();
  return conv != nullptr && !conv->raw && conv->accumulator == DType::kI32 &&
         graph.values[node.operands[1]].is_stored();
}

bool IsChannelwise(const Graph& graph, const Node& node) {
  if (node.operands.empty() || node.results.size() != 1) return false;
  const Shape &from = graph.shape(node.operands[0]), &to = graph.shape(node.results[0]);
  if (from.empty() || to.empty() || from.back() != to.back()) return false;
  if (HasStoredFilters(graph, node))
    return to.back() > 1 && node.as<op::QConv>()->groups == to.back();
  if (const auto* pool = node.as<op::Pool>()) return pool->combine == Combine::kMax;
  return IsAnyOf<op::QAveragePool, op::Reshape>(node.op);
}

std::vector<int16_t> CenteredWeights(const Graph& graph, const Node& node) {
  const Tensor weights = graph.values[node.operands[1]].constant->Load();
  const int32_t zero = node.as<op::QConv>()->values.weight_zero;
  std::vector<int16_t> centered(weights.elements());
  const uint8_t* bytes = weights.as<uint8_t>().data();
  const int sign = weights.dtype() == DType::kI8 ? 0x80 : 0;
  for (int16_t& weight : centered) weight = static_cast<int16_t>((*bytes++ ^ sign) - sign - zero);
  return centered;
}

ChannelRanges::ChannelRanges(const Graph& graph) : graph_(graph), ranges_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    if (HasStoredFilters(graph, node)) {
      ranges_[node.results[0]] = OfConvolution(node, *node.as<op::QConv>());
    } else if (IsChannelwise(graph, node)) {
      std::vector<ValueRange> ranges = ranges_[node.operands[0]];
      if (const auto* pool = node.as<op::QAveragePool>()) {
        const auto clamp = [&](int64_t x) {
          return std::min<int64_t>(pool->values.max, std::max<int64_t>(pool->values.min, x));
        };
        for (ValueRange& range : ranges) range = {clamp(range.low), clamp(range.high)};
      }
      // A window that lies wholly on padding gives a value of its own.
      const Window* window = node.as<op::Pool>()           ? &node.as<op::Pool>()->window
                             : node.as<op::QAveragePool>() ? &node.as<op::QAveragePool>()->window
                                                           : nullptr;
      for (int i = 0; window != nullptr && i < window->rank(); ++i) {
        const int64_t padding = std::max(window->pad_before[i], window->pad_after[i]);
        if (padding >= window->size[i] || (padding > 0 && window->dilation[i] > 1)) ranges.clear();
      }
      ranges_[node.results[0]] = std::move(ranges);
    }
  }
}

ValueRange ChannelRanges::Of(ValueId id, int64_t channel) const {
  return ranges_[id].empty() ? ValueRange::Of(graph_.type(id).dtype) : ranges_[id][channel];
}

std::vector<ValueRange> ChannelRanges::OfConvolution(const Node& node,
                                                     const op::QConv& conv) const {
  std::vector<ValueRange> inputs(graph_.shape(node.operands[0]).back());
  for (int64_t c = 0; c < inputs.size(); ++c) {
    const ValueRange range = Of(node.operands[0], c);
    inputs[c] = {range.low - conv.values.input_zero, range.high - conv.values.input_zero};
    if (conv.window.IsPadded())
      inputs[c] = {std::min<int64_t>(inputs[c].low, 0), std::max<int64_t>(inputs[c].high, 0)};
  }
  const std::vector<int16_t> weights = CenteredWeights(graph_, node);
  const int64_t outputs = graph_.shape(node.results[0]).back(),
                depth = graph_.shape(node.operands[1]).back();
  const int64_t filter = Product(conv.window.size) * depth;
  std::vector<ValueRange> ranges;
  for (int64_t o = 0; o < outputs; ++o) {
    const ValueRange sum =
        AccumulatorRange(conv.values.bias[o], std::span(weights).subspan(o * filter, filter),
                         std::span(inputs).subspan(o / (outputs / conv.groups) * depth, depth));
    ranges.push_back(RequantizedRange(sum, conv.values.output, o));
  }
  return ranges;
}

}  // namespace ingot
