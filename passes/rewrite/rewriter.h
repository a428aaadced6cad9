#pragma once

#include <functional>
#include <vector>

#include "passes/ir/build.h"

namespace ingot {

// A node of the old graph, as a rule sees it while the new graph is built.
struct Site {
  const Graph& graph;  // The old graph.
  const Node& node;
  const std::vector<std::vector<int32_t>>& consumers;  // In the old graph.
  Builder& b;
  std::vector<Value> operands;  // Already rewritten: match patterns on these.

  // Whether this node is the only reader of its operand, so that absorbing the operand's producer
  // does not compute it twice.
  bool IsOnlyReader(int operand) const;
  // Adds the node as it is.
  Value Keep() const { return b.Add(node.op, operands); }
};

// Gives what replaces the node's result, with the same type, or an absent value to keep the node.
using Rule = std::function<Value(const Site&)>;

// Rebuilds `graph` and its subgraphs in one pass, front to back, applying `rule` to every node but
// those of control flow.
Graph Rewrite(const Graph& graph, const Rule& rule, FoldPolicy policy = {});

// Adds a node of control flow to `b`, given its rewritten operands, and gives its results.
using ControlRule =
    std::function<std::vector<Value>(Builder& b, Op op, const std::vector<Value>& operands)>;

// One level of that: adds `graph`'s nodes to `b`, with `arguments` for its inputs.
std::vector<Value> RewriteInto(Builder& b, const Graph& graph, const std::vector<Value>& arguments,
                               const Rule& rule, const ControlRule& control);

}  // namespace ingot
