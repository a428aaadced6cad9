#pragma once

#include "passes/ir/graph.h"

namespace ingot {

// The last change to a graph whose sizes vary: windows that cross a varying end get a fringe to
// find their padding in, and each op::Vary becomes a reshape that keeps its extents. No builder can
// take the result.
Graph SettleSizes(Graph graph);

}  // namespace ingot
