#pragma once

#include <map>
#include <vector>

#include "passes/ir/integer_ops.h"
#include "passes/quantize/plan.h"
#include "passes/quantize/quantize.h"

namespace ingot::quantize {

// The numbers of a linear step.
struct IntegerWeights {
  Constant weights;           // int8, with the output channels first.
  std::vector<float> scales;  // Per output channel.
  std::vector<int64_t> bias;  // In units of the input's scale times the channel's.
};

// All the numbers that a plan needs.
struct Calibration {
  std::map<ValueId, Affine> formats;          // Of each tensor that is held as integers.
  std::map<ValueId, IntegerWeights> weights;  // By the step's output.
};

Calibration Calibrate(const Model& model, const Plan& plan, const Options& options,
                      const RunSamples& run);

// `model`'s graph in `b`, with new inputs. Gives the value for each of the graph's.
std::vector<Value> Replay(const Graph& graph, Builder& b);
// The sum of the squares of its elements, as one float64.
Value EnergyOf(Value x);
// A model like `model` that gives `outputs`. `values` is the result of Replay.
Model ProbeOf(const Model& model, const std::vector<Value>& values, std::vector<Value> outputs);

}  // namespace ingot::quantize
