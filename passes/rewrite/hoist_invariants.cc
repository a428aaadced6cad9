#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

// A value that a loop carries without ever changing it needs no copy in the arena. If it is a
// constant, as the weights of a recurrent layer often are, the body's kernels can pack it.
namespace ingot {
namespace {

std::vector<Value> AddWithoutInvariants(Builder& b, Op op, const std::vector<Value>& operands);

std::vector<Value> HoistInto(Builder& b, const Graph& graph, const std::vector<Value>& arguments) {
  return RewriteInto(
      b, graph, arguments, [](const Site&) { return Value(); }, AddWithoutInvariants);
}

// `operands` are the condition and then the body's inputs.
std::vector<Value> AddLoopWithoutInvariants(Builder& b, const Graph& body,
                                            const std::vector<Value>& operands) {
  const size_t carried = body.outputs.size() - 1;
  const auto changes = [&](size_t i) {
    return i < carried && body.outputs[1 + i] != body.inputs[i];
  };
  Builder inner;
  std::vector<Value> arguments(body.inputs.size()), kept = {operands[0]};
  for (const bool changing : {true, false}) {
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      if (changes(i) != changing) continue;
      const Value operand = operands[1 + i];
      const bool is_weights = !changing && i < carried && operand.constant() && !operand.producer();
      arguments[i] = is_weights ? inner.Const(*operand.constant()) : inner.Input(operand.type());
      if (!is_weights) kept.push_back(operand);
    }
  }
  const std::vector<Value> next = HoistInto(inner, body, arguments);
  std::vector<Value> outputs = {next[0]};
  for (size_t i = 0; i < carried; ++i) {
    if (changes(i)) outputs.push_back(next[1 + i]);
  }
  std::vector<Value> results(operands.begin() + 1, operands.begin() + 1 + carried);
  if (outputs.size() == 1) return results;
  const std::vector<Value> last =
      b.AddMany(op::Loop{std::make_shared<const Graph>(inner.Finish(outputs))}, kept);
  for (size_t i = 0, at = 0; i < carried; ++i) {
    if (changes(i)) results[i] = last[at++];
  }
  return results;
}

std::vector<Value> AddWithoutInvariants(Builder& b, Op op, const std::vector<Value>& operands) {
  if (const auto* loop = std::get_if<op::Loop>(&op))
    return AddLoopWithoutInvariants(b, *loop->body, operands);
  for (GraphPtr* subgraph : SubgraphsOf(op))
    *subgraph = std::make_shared<const Graph>(HoistInvariants(**subgraph, {}));
  return b.AddMany(std::move(op), operands);
}

}  // namespace

Graph HoistInvariants(const Graph& graph, const PassContext&) {
  Builder b;
  std::vector<Value> inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(b.Input(graph.type(input)));
  return b.Finish(HoistInto(b, graph, inputs));
}

}  // namespace ingot
