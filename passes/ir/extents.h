#pragma once

#include <vector>

#include "passes/ir/builder.h"

// How sizes that vary pass through operations. The builder applies these rules to every node, so a
// rewrite needs no knowledge of sizes.
namespace ingot {

// The operands, with one size and one bound on the axes that `op` pairs up. Sizes that cannot be
// proved equal are checked at run time. A fixed axis as long as its partner's bound stands for any
// size: that is how a mask or a border that was made for the largest shape fits the present one.
std::vector<Value> WithAgreedSizes(const Op& op, std::vector<Value> operands);

// ValueInfo::extents for the result. Throws `dynamic-shape` if the elements that exist would not be
// a leading part of each axis.
std::vector<ValueId> InferExtents(const Op& op, const std::vector<Value>& operands,
                                  const std::vector<TensorType>& results);

// Whether the node would give wrong elements if it ran at its bounds, as a sum over an axis that
// varies would. Other nodes only waste work that way, once their windows have a fringe.
bool NeedsExactSizes(const Graph& graph, const Node& node);

// What the positions past the end of its first operand must hold for the node to be right at its
// bounds, as a tensor of rank 0. Nothing, if it has no window.
std::optional<Tensor> PaddingOf(const Op& op, DType type);
const Window* WindowIn(const Op& op);

}  // namespace ingot
