#pragma once

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "passes/ir/graph.h"

// Which parts of a float graph will compute on integers. It depends on the graph's structure alone.
namespace ingot::quantize {

// A few float nodes that one integer operation replaces.
struct IntegerStep {
  enum class Kind {
    kLinear,  // A convolution or matrix product with constant weights.
    kAdd,
    kSubtract,
    kMultiply,
    kAveragePool,
    kMean,
    kMove,  // Chooses among its inputs' elements, so it shares their scale and zero point.
  };
  Kind kind;
  int32_t anchor;               // The node that does the main work.
  std::vector<ValueId> inputs;  // Those that are read as integers.
  ValueId output;
  ValueId bias = -1;
  float low = -HUGE_VALF, high = HUGE_VALF;  // The clamp that follows.
  // A last linear layer, whose accumulator becomes floats without being rounded to 8 bits.
  bool gives_floats = false;
};

// An elementwise function of one integer tensor. As integers, it is a table.
struct Function {
  ValueId source;
  std::set<int32_t> nodes;
};

struct Plan {
  std::map<ValueId, IntegerStep> steps;  // By output.
  std::set<int32_t> absorbed;            // The nodes of steps, but for those that give the output.
  std::map<ValueId, Function> functions;
  std::set<ValueId> integer_ports;  // Inputs and outputs of the model that become integers.
  // Each tensor that is held as integers, and the one that stands for all that share its scale.
  std::map<ValueId, ValueId> scale_owner;

  // Whether the tensor takes its values from others that share its scale.
  bool Inherits(ValueId id) const;
};

struct PlanOptions {
  std::set<std::string> float_origins;
  bool integer_io = false;
  bool narrow = true;  // Activations have 8 bits.
  bool float_tails = true;
};

Plan MakePlan(const Model& model, const PlanOptions& options);

}  // namespace ingot::quantize
