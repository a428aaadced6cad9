#include "passes/rewrite/passes.h"

namespace ingot {

std::span<const Pass> AllPasses() {
  static constexpr Pass kPasses[] = {
      {"hoist-invariants", 1, HoistInvariants},
      {"fold-constants", 1, FoldConstants},
      {"simplify", 1, Simplify},
      {"find-composites", 2, FindComposites},
      {"sink-transposes", 1, SinkTransposes},
      {"fold-padding", 2, FoldPadding},
      {"narrow-weights", 1, NarrowWeights},
      {"fold-into-weights", 2, FoldIntoWeights},
      {"tabulate", 2, Tabulate},
      {"remove-dead-channels", 3, RemoveDeadChannels},
      {"share-weights", 2, ShareWeights},
      {"tuned-kernels", 1, nullptr},
      {"fuse", 1, nullptr},
      {"order-layers", 2, nullptr},
      {"alias-views", 1, nullptr},
      {"overlap-buffers", 2, nullptr},
      {"row-chains", 1, nullptr},
  };
  return kPasses;
}

}  // namespace ingot
