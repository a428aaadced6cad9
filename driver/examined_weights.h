#pragma once

#include <cstddef>
#include <vector>

#include "driver/host.h"
#include "passes/ir/graph.h"

namespace ingot {

// Emitters choose kernels by what they find in the weights, which must be folded for that. This
// carries their findings (Constant::Answer) from compile to compile.
class ExaminedWeights {
 public:
  // Gives the graph's large constants the answers that the host has.
  void Recall(const Graph& graph, CompilerHost& host);
  // Gives the host those that they have gained since.
  void Store(CompilerHost& host);

 private:
  struct Recalled {
    Constant constant;
    size_t answers = 0;
  };
  std::vector<Recalled> recalled_;
};

}  // namespace ingot
