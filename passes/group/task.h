#pragma once

#include <string>
#include <vector>

#include "passes/ir/graph.h"

namespace ingot {

// What runs as one unit: a group of nodes that becomes a kernel, or one node of control flow.
struct Task {
  const Node* control = nullptr;
  Graph group;
  // Values of the whole graph, for the group's inputs, sizes and output or the node's operands and
  // results.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// The task for the nodes `members` of `graph`, in order; the last gives its output. Equal
// structures give equal groups, down to their value ids.
Task ExtractGroup(const Graph& graph, const std::vector<int32_t>& members);

// Whether the node casts integers to a wider type, which its readers do best as they load.
bool IsWidening(const Graph& graph, const Node& node);

// The model's nodes that a group computes, for people.
std::string OriginsOf(const Graph& group);

}  // namespace ingot
