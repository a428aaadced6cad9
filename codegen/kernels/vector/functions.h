#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/simd.h"
#include "passes/ir/graph.h"

namespace ingot::simd {

// An elementwise node as a C expression on vectors.
struct Formula {
  std::string text;  // $0, $1 and $2 stand for the names of its operands.
  int cost = 1;      // Roughly, in instructions.
};

// Nothing if vectors cannot compute `node` with the meaning that the IR gives it. Lanes hold a bool
// as 0 or 1, and a narrow integer as its value.
std::optional<Formula> FormulaOf(const Graph& graph, const Node& node, const Simd& simd);

}  // namespace ingot::simd
