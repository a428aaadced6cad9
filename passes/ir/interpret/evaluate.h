#pragma once

#include <vector>

#include "passes/ir/graph.h"

// The interpreter. It folds constants, and it is the oracle for tests of rewrites and emitters, so
// it is written to be plainly right and shares no arithmetic with generated code.
namespace ingot {

// Throws `invalid-input` if an op::Check fails, and `unsupported-operator` on an op::Call.
std::vector<Tensor> Evaluate(const Op& op, const std::vector<Tensor>& operands);
std::vector<Tensor> Evaluate(const Graph& graph, const std::vector<Tensor>& inputs);

// Runs a model again and again, carrying its state.
class Interpreter {
 public:
  explicit Interpreter(Model model);
  std::vector<Tensor> Run(std::vector<Tensor> inputs);

 private:
  Model model_;
  std::vector<Tensor> states_;
};

}  // namespace ingot
