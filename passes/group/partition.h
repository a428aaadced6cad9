#pragma once

#include <vector>

#include "passes/group/claim.h"
#include "passes/group/task.h"

namespace ingot {

// Cuts `graph`, but not its subgraphs, into tasks, in an order in which they can run. Tuned
// emitters choose first. With `fuse`, each other node joins its readers' group unless that would
// repeat real work. A reshape between tasks belongs to none: its result is its operand's memory.
std::vector<Task> Partition(const Graph& graph, const Accepts& accepts, bool fuse);

// The value whose memory holds `id`, which is an input or output of a task or of the graph.
ValueId StorageOf(const Graph& graph, ValueId id);

}  // namespace ingot
