#include "passes/ir/graph.h"

namespace ingot {

std::vector<std::vector<int32_t>> Graph::Consumers() const {
  std::vector<std::vector<int32_t>> consumers(values.size());
  for (int32_t i = 0; i < nodes.size(); ++i) {
    for (const ValueId operand : nodes[i].operands) consumers[operand].push_back(i);
  }
  for (const ValueId output : outputs) consumers[output].push_back(-1);
  for (const ValueInfo& value : values) {
    for (const ValueId extent : value.extents) {
      if (extent >= 0 && (consumers[extent].empty() || consumers[extent].back() >= 0))
        consumers[extent].push_back(-1);
    }
  }
  return consumers;
}

int64_t CountMacs(const Graph& graph, const Node& node) {
  if (!IsAnyOf<op::Conv, op::QConv, op::MatMul>(node.op)) return 0;
  const int64_t outputs = graph.type(node.results[0]).elements();
  if (node.as<op::MatMul>()) return outputs * graph.shape(node.operands[0]).back();
  return outputs * Product(std::span(graph.shape(node.operands[1])).subspan(1));
}

Graph EraseValues(Graph graph) {
  for (ValueInfo& value : graph.values) {
    if (!value.is_stored()) {
      value.constant.reset();
    } else if (!value.constant->is_literal()) {
      value.constant = Constant::Erased(value.type);
    }
  }
  for (Node& node : graph.nodes) {
    node.origin.clear();
    std::visit(
        [](auto& op) {
          if constexpr (requires { op.values; }) op.values = {};
        },
        node.op);
  }
  return graph;
}

}  // namespace ingot
