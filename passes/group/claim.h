#pragma once

#include <functional>
#include <vector>

#include "passes/ir/graph.h"

namespace ingot {

// Whether a tuned emitter can lower a group.
using Accepts = std::function<bool(const Graph& group)>;

// Replaces each composite that no tuned emitter accepts by its primitives, in subgraphs too, and
// settles the sizes that vary.
Graph DecomposeUnclaimed(const Graph& graph, const Accepts& accepts);

// The groups that tuned emitters take, each as the sorted indices of its nodes: an anchor and, with
// `fuse`, the most that an emitter will take around it. Groups share no nodes but views that come
// before their anchors.
using Claim = std::vector<int32_t>;
std::vector<Claim> ClaimGroups(const Graph& graph, const Accepts& accepts, bool fuse);

}  // namespace ingot
