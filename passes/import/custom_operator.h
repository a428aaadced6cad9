#pragma once

#include <string>
#include <vector>

#include "support/tensor.h"

namespace ingot {

// The user's own C function for an operator that Ingot does not know.
struct CustomOperator {
  std::string function;
  // The types of its results. If empty, those that the model's file states.
  std::vector<TensorType> results;
};

}  // namespace ingot
