#pragma once

#include "passes/ir/graph.h"

// The one way from op::Quantize and op::Dequantize to integer arithmetic.
//
// Importers and the quantiser state what a model means: float operations between conversions. This
// looks back from each Quantize for operations whose operands are all dequantised, and computes
// them on the integers. The floats then die unused. So no pattern can be half matched: whatever has
// no integer form, or would wrap or be biased in one, is still right in floats.
namespace ingot {

// `graph` and its subgraphs, without those two operations.
Graph LowerToIntegers(Graph graph);

}  // namespace ingot
