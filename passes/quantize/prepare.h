#pragma once

#include <set>
#include <string>

#include "passes/ir/graph.h"

namespace ingot::quantize {

// The float graph with as few tensors to round as exact rewrites can leave: batch norms are in the
// weights, and so on. It depends on no target or option, so neither does calibration. Nodes from
// `float_origins` stay apart.
Graph Prepared(Graph graph, const std::set<std::string>& float_origins);

}  // namespace ingot::quantize
