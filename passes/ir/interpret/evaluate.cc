#include "passes/ir/interpret/evaluate.h"

#include "passes/ir/build.h"
#include "passes/ir/decompose.h"
#include "passes/ir/extents.h"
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

// `x` with `fill` wherever a position is not below `sizes`.
Tensor FilledPast(const Tensor& x, const Shape& sizes, const Tensor& fill) {
  return Tensor::Build<char>(x.type(), [&](char* out) {
    const int bytes = SizeOf(x.dtype());
    Shape at(sizes.size(), 0);
    for (int64_t i = 0; i < x.elements(); ++i, interpret::Advance(at, x.shape())) {
      const bool exists = std::equal(at.begin(), at.end(), sizes.begin(), std::less<>());
      std::copy_n(exists ? x.bytes().data() + i * bytes : fill.bytes().data(), bytes,
                  out + i * bytes);
    }
  });
}

// Tensors are held at their bounds. What does not exist is replaced by what changes no result.
Tensors EvaluateAtSizes(const Op& op, Tensors in, const std::vector<Shape>& sizes) {
  if (IsComposite(op)) {
    Builder b;
    std::vector<Value> operands;
    for (const Tensor& operand : in) operands.push_back(b.Input(operand.type()));
    for (size_t i = 0; i < operands.size(); ++i) {
      for (int axis = 0; axis < operands[i].rank(); ++axis) {
        if (sizes[i][axis] == operands[i].dim(axis)) continue;
        in.push_back(Tensor::FromInts({DType::kI64, {}}, {sizes[i][axis]}));
        operands[i] = b.Add(op::Vary{axis}, {operands[i], b.Input(in.back().type())});
      }
    }
    return Evaluate(b.Finish({Decompose(op, operands)}), in);
  }
  const DType type = in[0].dtype();
  const auto fill = [&](int i, const Tensor& with) { in[i] = FilledPast(in[i], sizes[i], with); };
  const Overloaded rules{
      [&](const op::Reduce& o) { fill(0, IdentityOf(o.combine, type)); },
      [&](const op::TopK& o) {
        fill(0, IdentityOf(o.largest ? Combine::kMax : Combine::kMin, type));
      },
      [&](const op::Pad&) { fill(0, in[1]); },
      [&](const op::Scatter&) { fill(1, Tensor::FromInts({in[1].dtype(), {}}, {-1})); },
      [&](const op::MatMul&) {
        for (const int i : {0, 1}) fill(i, IdentityOf(Combine::kSum, type));
      },
      [&](const auto&) {
        if (const std::optional<Tensor> padding = PaddingOf(op, type)) fill(0, *padding);
      },
  };
  std::visit(rules, op);
  return Evaluate(op, in);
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
      [&](const op::Vary&) { return Tensors{operands[0]}; },
      [&](const op::Fringe&) { return Tensors{operands[0]}; },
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
    std::vector<Shape> sizes;
    bool varies = false;
    for (const ValueId id : node.operands) {
      Shape& present = sizes.emplace_back(graph.shape(id));
      for (int axis = 0; axis < present.size(); ++axis) {
        const ValueId extent = graph.values[id].extent(axis);
        if (extent < 0) continue;
        const ValueInfo& info = graph.values[extent];
        present[axis] = (info.is_stored() ? info.constant->Load() : values[extent]).ToInts()[0];
        varies = true;
      }
    }
    Tensors results = varies ? EvaluateAtSizes(node.op, take(node.operands), sizes)
                             : Evaluate(node.op, take(node.operands));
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
