#pragma once

#include <vector>

#include "passes/ir/ranges.h"

namespace ingot {

// Bounds on each channel (each position of the last axis) of a graph's quantised tensors, whatever
// the inputs. They are proved from the weights, never measured.
class ChannelRanges {
 public:
  explicit ChannelRanges(const Graph& graph);

  ValueRange Of(ValueId id, int64_t channel) const;

 private:
  std::vector<ValueRange> OfConvolution(const Node& node, const op::QConv& conv) const;

  const Graph& graph_;
  std::vector<std::vector<ValueRange>> ranges_;  // By value; empty where only the type bounds it.
};

// Whether `node` is a requantised convolution with stored weights.
bool HasStoredFilters(const Graph& graph, const Node& node);

// Whether each channel of the node's result is computed from the same channel of its first operand
// alone, whatever the number of channels.
bool IsChannelwise(const Graph& graph, const Node& node);

// The weights of a quantised convolution, less their zero point.
std::vector<int16_t> CenteredWeights(const Graph& graph, const Node& node);

}  // namespace ingot
