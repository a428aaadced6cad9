#pragma once

#include <string>

#include "passes/ir/graph.h"

namespace ingot {

// As in the C status, NAME_ERROR_INDEX.
std::string_view FaultName(Fault fault);

// The operation's name and attributes, without quantisation values or subgraphs.
std::string Describe(const Op& op);
std::string Describe(const Window& window);

// One line per node. Values are numbered as they are first mentioned, and of constants only
// literals show their contents, so graphs of one structure print alike: kernel keys rely on that.
std::string Print(const Graph& graph);

}  // namespace ingot
