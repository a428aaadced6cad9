#pragma once

#include <vector>

#include "passes/group/task.h"

namespace ingot {

// `tasks`, which are in a valid order, in the order with the lowest peak of live memory that a
// bounded search finds. The given order is kept unless another is better.
std::vector<Task> OrderForMemory(const Graph& graph, std::vector<Task> tasks);

}  // namespace ingot
