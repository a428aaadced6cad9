#pragma once

#include "driver/trials.h"
#include "passes/ir/graph.h"

namespace ingot {

// Made-up inputs, the same every time, for the first `inputs` of `graph`, and the types of its
// first `outputs`.
TrialPorts TrialPortsOf(const Graph& graph, size_t inputs, size_t outputs);

}  // namespace ingot
