#pragma once

#include <cstddef>
#include <vector>

#include "passes/ir/graph.h"
#include "support/memo.h"

namespace ingot {

// Emitters choose kernels by what they find in the weights, which must be folded for that. This
// carries their findings (Constant::Answer) from compile to compile.
class ExaminedWeights {
 public:
  // Gives the graph's large constants the answers that the memo has.
  void Recall(const Graph& graph, Memo& memo);
  // Gives the memo those that they have gained since.
  void Store(Memo& memo);

 private:
  struct Recalled {
    Constant constant;
    size_t answers = 0;
  };
  std::vector<Recalled> recalled_;
};

}  // namespace ingot
