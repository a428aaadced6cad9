#pragma once

#include <vector>

#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "passes/ir/graph.h"
#include "support/files.h"

namespace ingot {

// A graph as portable C that this machine runs in a child process, with the same results on every
// CPU. Each run is cached for the requester's team, by the code, its weights and the inputs; the
// C compiler is needed only once a run is missing.
class Probe {
 public:
  Probe(const Graph& graph, const BuildResources& resources, Requester& requester);

  // `stage` says what this is for, as progress.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs, const std::string& stage);
  int uncached_runs() const { return uncached_runs_; }

 private:
  Path Program();

  const BuildResources& resources_;
  Requester& requester_;
  std::vector<TensorType> outputs_;
  TempDir folder_;
  Digest sources_;
  int uncached_runs_ = 0;
};

}  // namespace ingot
