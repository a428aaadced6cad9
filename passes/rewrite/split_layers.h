#pragma once

#include "passes/ir/graph.h"

namespace ingot {

// Cuts convolutions and products with constant weights into runs of output channels, until a row of
// each is at most one of `steps` equal shares of the graph's work, and its weights take at most
// `most_weight_bytes`. Zero steps set no bound on work.
Graph SplitLayers(const Graph& graph, int steps, int64_t most_weight_bytes);

}  // namespace ingot
