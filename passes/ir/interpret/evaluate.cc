#include "passes/ir/interpret/evaluate.h"

#include "passes/ir/decompose.h"
#include "passes/ir/infer.h"
#include "passes/ir/interpret/primitives.h"
#include "passes/ir/limits.h"
#include "passes/ir/print.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using interpret::Tensors;

bool IsTrue(const Tensor& condition) { return condition.as<uint8_t>()[0] != 0; }

Tensors EvaluateLoop(const op::Loop& loop, Tensors operands) {
  const size_t carried = loop.body->outputs.size();
  for (int64_t rounds = 0; IsTrue(operands[0]); ++rounds) {
    if (rounds == limits::kInterpretedRounds) {
      Fail(code::kOverLimit, "a loop does not end within {} rounds, the limit at compile time",
           rounds);
    }
    const Tensors next = Evaluate(*loop.body, {operands.begin() + 1, operands.end()});
    std::copy(next.begin(), next.end(), operands.begin());
  }
  return {operands.begin() + 1, operands.begin() + carried};
}

Tensors EvaluateComposite(const Op& op, const Tensors& operands) {
  Builder b;
  std::vector<Value> inputs;
  for (const Tensor& operand : operands) inputs.push_back(b.Input(operand.type()));
  return Evaluate(b.Finish({Decompose(op, inputs)}), operands);
}

}  // namespace

std::vector<Tensor> Evaluate(const Op& op, const std::vector<Tensor>& operands) {
  std::vector<TensorType> operand_types;
  for (const Tensor& operand : operands) operand_types.push_back(operand.type());
  const std::vector<TensorType> types = InferTypes(op, operand_types);
  const Overloaded evaluators{
      [&](const op::If& branch) {
        const Graph& taken = IsTrue(operands[0]) ? *branch.then_branch : *branch.else_branch;
        return Evaluate(taken, {operands.begin() + 1, operands.end()});
      },
      [&](const op::Loop& loop) { return EvaluateLoop(loop, operands); },
      [&](const op::Check& check) {
        if (IsTrue(operands[0])) return operands;
        Fail(code::kInvalidInput, "on these inputs the model's run ends with ERROR_{}",
             FaultName(check.fault));
      },
      [](const op::Call& call) -> Tensors {
        Fail(code::kUnsupportedOperator, "only compiled code can call '{}'", call.function);
      },
      [&](const auto& kind) -> Tensors {
        if (types[0].elements() == 0) return {Tensor::Zeros(types[0])};
        if constexpr (requires { interpret::Run(kind, operands, types[0]); }) {
          return {interpret::Run(kind, operands, types[0])};
        } else {
          return EvaluateComposite(op, operands);
        }
      },
  };
  return std::visit(evaluators, op);
}

std::vector<Tensor> Evaluate(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    Fail(code::kInvalidInput, "the graph takes {} inputs, not {}", graph.inputs.size(),
         inputs.size());
  }
  Tensors values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() != graph.type(graph.inputs[i])) {
      Fail(code::kInvalidInput, "input {} must be {}, not {}", i,
           graph.type(graph.inputs[i]).ToString(), inputs[i].type().ToString());
    }
    values[graph.inputs[i]] = inputs[i];
  }
  std::vector<std::vector<int32_t>> unread = graph.Consumers();
  const auto take = [&](const std::vector<ValueId>& ids) {
    Tensors tensors;
    for (const ValueId id : ids) {
      const ValueInfo& info = graph.values[id];
      tensors.push_back(info.is_stored() ? info.constant->Load() : values[id]);
      unread[id].pop_back();
      if (unread[id].empty()) values[id] = {};
    }
    return tensors;
  };
  for (const Node& node : graph.nodes) {
    Tensors results = Evaluate(node.op, take(node.operands));
    for (size_t i = 0; i < results.size(); ++i) values[node.results[i]] = std::move(results[i]);
  }
  return take(graph.outputs);
}

Interpreter::Interpreter(Model model) : model_(std::move(model)) {
  for (const Constant& state : model_.states) states_.push_back(state.Load());
}

std::vector<Tensor> Interpreter::Run(std::vector<Tensor> inputs) {
  inputs.insert(inputs.end(), states_.begin(), states_.end());
  Tensors outputs = Evaluate(model_.graph, inputs);
  states_.assign(outputs.end() - states_.size(), outputs.end());
  outputs.resize(outputs.size() - states_.size());
  return outputs;
}

}  // namespace ingot
