#include "codegen/loops/word_moves.h"

namespace ingot {
namespace {

// Rewrites `op` for `lanes` elements to a word along the last axis, if it keeps them together.
bool WidenMove(Op& op, int last_axis, int64_t lanes) {
  const auto divide = [&](Shape& sizes) {
    const bool whole = sizes.back() % lanes == 0;
    sizes.back() /= lanes;
    return whole;
  };
  const Overloaded rules{
      [&](op::Reshape& o) { return divide(o.shape); },
      [&](op::Broadcast& o) { return divide(o.shape); },
      [&](op::Transpose& o) { return o.order.back() == last_axis; },
      [&](op::Slice& o) { return o.step.back() == 1 && divide(o.start) && divide(o.shape); },
      [&](op::Pad& o) { return divide(o.before) && divide(o.after); },
      [&](op::Concat&) { return true; },
      [&](op::Gather& o) { return o.axis != last_axis; },
      [&](op::Scatter& o) { return o.axis != last_axis && o.combine == Combine::kReplace; },
      [&](auto&) { return false; },
  };
  return std::visit(rules, op);
}

// As opposed to indices and fills.
bool IsMoved(const Node& node, size_t operand) {
  return operand != 1 || node.as<op::Concat>() != nullptr;
}

}  // namespace

std::optional<Graph> AsWordMoves(Graph group) {
  const int64_t lanes = 4 / SizeOf(group.type(group.outputs[0]).dtype);
  if (lanes < 2) return std::nullopt;
  std::vector<bool> moved(group.values.size()), other(group.values.size());
  moved[group.outputs[0]] = true;
  for (auto node = group.nodes.rbegin(); node != group.nodes.rend(); ++node) {
    const bool moves = moved[node->results[0]];
    for (size_t i = 0; i < node->operands.size(); ++i)
      (moves && IsMoved(*node, i) ? moved : other)[node->operands[i]] = true;
    if (!moves) continue;
    if (node->operands.empty() || group.shape(node->results[0]).empty()) return std::nullopt;
    const int rank = group.type(node->operands[0]).rank();
    if (!WidenMove(node->op, rank - 1, lanes)) return std::nullopt;
  }
  for (ValueId id = 0; id < group.values.size(); ++id) {
    if (!moved[id]) continue;
    ValueInfo& value = group.values[id];
    Shape& shape = value.type.shape;
    if (other[id] || value.constant || shape.empty() || shape.back() % lanes != 0 ||
        (!value.extents.empty() && value.extents.back() >= 0))
      return std::nullopt;
    shape.back() /= lanes;
    value.type.dtype = DType::kU32;
  }
  return group;
}

}  // namespace ingot
