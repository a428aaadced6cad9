#pragma once

#include "daemon/tuning/jobs/compare.h"
#include "passes/ir/graph.h"

namespace ingot::tuning {

// Made-up inputs, the same every time, for the first `inputs` of `graph`, and the types of its
// first `outputs`.
Exercise ExerciseFor(const Graph& graph, size_t inputs, size_t outputs);

}  // namespace ingot::tuning
