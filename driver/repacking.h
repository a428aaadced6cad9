#pragma once

#include <string>
#include <vector>

#include "driver/stages.h"

namespace ingot {

// Lets a rebuild fold and pack only the layers whose weights have changed.
class Repacking {
 public:
  // Makes each large layer that the host's earlier weights hold take its blocks from there.
  Repacking(const Programs& programs, Compilation& c);

  // For the next compile, once the weights have been written.
  PackingIndex Index(const PlacedPrograms& placed) const;

 private:
  std::vector<std::pair<KernelChoice::Call, std::string>> keys_;
};

}  // namespace ingot
