#pragma once

#include "passes/ir/graph.h"

namespace ingot {

// Makes windows of three dimensions into windows of two, which the vector kernels take.
Graph FlattenVolumes(const Graph& graph);

}  // namespace ingot
