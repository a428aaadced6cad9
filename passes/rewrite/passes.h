#pragma once

#include <span>
#include <string_view>

#include "passes/ir/graph.h"

namespace ingot {

// What rewrites may know about the target.
struct PassContext {
  bool hosted = false;     // Memory is plentiful, so weights may grow to save work at run time.
  bool for_speed = false;  // Nothing has asked for small weights.
};

// A named step that `--opt-level` and `--disable-pass` can turn off. None changes integer results.
struct Pass {
  std::string_view name;
  int level;  // The lowest --opt-level that runs it.
  // Null for a choice that a later stage makes, which asks whether its name is on.
  Graph (*rewrite)(const Graph&, const PassContext&);
};

// In the order in which they run.
std::span<const Pass> AllPasses();

// Each rewrite has a file of its name.
Graph HoistInvariants(const Graph& graph, const PassContext& context);
Graph FoldConstants(const Graph& graph, const PassContext& context);
Graph Simplify(const Graph& graph, const PassContext& context);
Graph SinkTransposes(const Graph& graph, const PassContext& context);
Graph NarrowWeights(const Graph& graph, const PassContext& context);
Graph FoldIntoWeights(const Graph& graph, const PassContext& context);
Graph RemoveDeadChannels(const Graph& graph, const PassContext& context);
Graph FoldPadding(const Graph& graph, const PassContext& context);
Graph FindComposites(const Graph& graph, const PassContext& context);
Graph Tabulate(const Graph& graph, const PassContext& context);
Graph ShareWeights(const Graph& graph, const PassContext& context);

}  // namespace ingot
