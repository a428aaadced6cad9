#pragma once

#include <functional>
#include <vector>

#include "passes/ir/size.h"

// Control flow, written as if it were open. A branch or a loop's body is built in the builder of
// the graph around it, where it can use any value, and is then cut out as a closed subgraph. So
// constants, shapes and quantisation cross the boundary, and what a loop does not vary is computed
// once, before it.
namespace ingot {

using Values = std::vector<Value>;

// The nodes that a builder gets from now on. Checks among them run only when the region does.
class Region {
 public:
  explicit Region(Builder& b);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  // Ends the nodes of the true branch; those of the false one follow.
  void Otherwise();
  // Runs the nodes that only one list needs if `condition` chooses it. A null list ends the run
  // with an error instead; the other must then be given. Where the lists differ in a size, the
  // result's varies.
  Values Branch(Value condition, const Values* if_true, const Values* if_false);

  // A value that a loop carries, with the type and sizes of `like`.
  Value Carried(Value like);
  // Whether `x` is the same in every round.
  bool IsInvariant(Value x) const;
  // Repeats while `go`. `next` is the next `go`, and then the next value for each Carried().
  Values Loop(Value go, const Values& initial, const Values& next);

 private:
  Values Close();

  Builder& b_;
  ValueId start_;
  Values placeholders_, carried_, true_checks_;
  bool open_ = true;
};

// Gives the carried values for the next step. `step` is an int32 of rank 0.
using StepFunction = std::function<Values(Value step, const Values& carried)>;

// Takes `count` steps, and gives the last carried values.
Values Repeat(Builder& b, const Size& count, Values initial, const StepFunction& step);
// The same, but `step` gives one more value, last: a bool that ends the loop early if it is false.
Values RepeatWhile(Value count, const Values& initial, const StepFunction& step);

}  // namespace ingot
