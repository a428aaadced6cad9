#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/kernels/vector/simd.h"
#include "passes/ir/graph.h"

namespace ingot::simd {

// Whether each result depends only on the operands' elements at its own position.
// That includes a look-up in a table of 256 bytes.
bool IsPerElement(const Graph& graph, const Node& node);

// Such a node as a C expression on vectors.
struct Formula {
  std::string text;  // $a, $b and $c stand for the names of its operands.
  int cost = 1;      // Roughly, in instructions.
  // Constants that it reads, for which $table stands.
  int64_t table_words = 0;
  std::function<void(int32_t*)> fill_table;
  const Node* sum = nullptr;  // A QAdd, for which facts may allow a cheaper formula.
};

// Nothing if vectors cannot compute `node` with the meaning that the IR gives it. Lanes hold a bool
// as 0 or 1, and a narrow integer as its value.
std::optional<Formula> FormulaOf(const Graph& graph, const Node& node, const Simd& simd);

}  // namespace ingot::simd
