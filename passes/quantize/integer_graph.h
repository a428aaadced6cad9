#pragma once

#include <vector>

#include "passes/quantize/calibration.h"

namespace ingot::quantize {

// A float graph in a builder, with each of the plan's steps between a Dequantize and a Quantize.
// LowerToIntegers makes integer operations of those.
class IntegerGraph {
 public:
  // `arguments` stand for the graph's inputs, as floats or, where the plan says, as integers.
  IntegerGraph(const Graph& graph, const Plan& plan, const Calibration& numbers, Builder& b,
               const std::vector<Value>& arguments);

  // One of the float graph's tensors, in its own type or as integers.
  Value Real(ValueId id);
  Value Integers(ValueId id);

  // The step's output as floats, from inputs that are floats.
  Value Alone(const IntegerStep& step, std::vector<Value> inputs);

 private:
  void AddNode(const Node& node);
  Value Rounded(Value real, ValueId id) const;
  Value Compute(const IntegerStep& step, std::vector<Value> in);
  const Affine& format(ValueId id) const { return numbers_.formats.at(id); }

  const Graph& graph_;
  const Plan& plan_;
  const Calibration& numbers_;
  Builder& b_;
  std::vector<Value> real_, integers_;
};

Model QuantizedModel(const Model& model, const Plan& plan, const Calibration& numbers);

}  // namespace ingot::quantize
