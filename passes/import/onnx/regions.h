#pragma once

#include <functional>
#include <vector>

#include "passes/ir/build.h"

// Control flow, written as if it were open. A branch or a loop's body is built in the builder of
// the graph around it, where it can use any value, and is then cut out as a closed subgraph. So
// constants, shapes and quantisation cross the boundary, and what a loop does not vary is computed
// once, before it.
namespace ingot::onnx_import {

using Values = std::vector<Value>;

// The nodes that a builder gets from now on.
class Region {
 public:
  explicit Region(Builder& b);

  // Runs the nodes that only one list needs if `condition` chooses it. A null list ends the run
  // with an error instead; the other must then be given.
  Values Branch(Value condition, const Values* if_true, const Values* if_false) const;

  // A value that a loop carries, with the type of `like`.
  Value Carried(Value like);
  // Repeats while `go`. `next` is the next `go`, and then the next value for each Carried().
  Values Loop(Value go, const Values& initial, const Values& next) const;

 private:
  Builder& b_;
  ValueId start_;
  Values carried_;
};

// Gives the carried values for the next step. `step` is an int32 of rank 0.
using Step = std::function<Values(Value step, const Values& carried)>;

// Takes `count` steps, and gives the last carried values.
Values Repeat(Builder& b, int64_t count, Values initial, const Step& step);

}  // namespace ingot::onnx_import
