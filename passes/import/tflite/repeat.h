#pragma once

#include <functional>
#include <map>
#include <vector>

#include "passes/ir/build.h"

namespace ingot::tflite {

// Brings values of an enclosing graph into a closed subgraph, as constants or as further inputs.
class Captures {
 public:
  explicit Captures(Builder& inner) : inner_(inner) {}

  // An absent value stays absent.
  Value operator()(Value outer);
  // What the inputs that were added stand for, in order.
  const std::vector<Value>& arguments() const { return arguments_; }

 private:
  Builder& inner_;
  std::map<ValueId, Value> known_;
  std::vector<Value> arguments_;
  int depth_ = 0;
};

// Gives the next carried values from the int32 step number and the current ones. Any other value
// that it uses must go through `outer`.
using StepFunction =
    std::function<std::vector<Value>(Value step, std::vector<Value> carried, Captures& outer)>;

// A loop of `count` steps. Gives the last carried values.
std::vector<Value> Repeat(int64_t count, std::vector<Value> carried, const StepFunction& step);

// Weights stay as narrow as the file has them. Later passes, which know the target, may widen them.
inline constexpr FoldPolicy kKeepNarrow{.growth = 1};

}  // namespace ingot::tflite
