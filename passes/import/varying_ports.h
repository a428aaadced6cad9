#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "passes/import/context.h"

// Inputs, outputs and states whose shapes vary. The caller's tensors are dense, while the graph's
// lie as they would at their bounds. Each present shape is a small state of the model, so nothing
// after the import treats it specially. Until CloseVaryingPorts, it is an input, right after its
// tensor.
namespace ingot {

using StatePairs = std::vector<std::pair<std::string, std::string>>;  // Output name, input name.

class VaryingInputs {
 public:
  VaryingInputs(const ImportOptions& options, const std::vector<DeclaredInput>& inputs);

  // Appends the ports of an input, which is `whole` at its largest. Gives it at its present sizes.
  Value Add(Value whole, const DeclaredInput& input, std::vector<Port>& ports);

 private:
  // A size that has a name, and so is one size in all inputs.
  struct Named {
    int64_t least = 0, most = 0;
    std::optional<Size> size;
    bool is_of_state = false;
  };

  Shape LeastShape(const DeclaredInput& input, const Shape& largest) const;

  const ImportOptions& options_;
  std::map<std::string, Named> named_;
};

// `patterns`, with each pair that has a * replaced by the pairs of ports that it matches.
StatePairs MatchStates(const Model& model, const StatePairs& patterns);

// The input that `patterns` pair with the output `name`, if any.
std::optional<std::string> StateInputOf(const StatePairs& patterns, std::string_view name);

// Gives every port the type of its largest shape, and moves the present shapes into states.
void CloseVaryingPorts(Model& model, const StatePairs& states);

}  // namespace ingot
