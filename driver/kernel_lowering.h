#pragma once

#include <map>
#include <memory>
#include <vector>

#include "codegen/package/compiled.h"
#include "driver/compiler.h"

namespace ingot {

// Turns groups into layers: picks an emitter and a schedule, and gets the code through the host's
// cache, once per distinct kernel.
class KernelLowering {
 public:
  // Without `tuned`, everything goes to the general lowering.
  KernelLowering(const Target& target, Goal goal, bool tuned, CompilerHost& host);

  // The best tuned emitter for `group`, or null.
  const Emitter* TunedFor(const Graph& group) const;
  // `group` must outlive the layer.
  Layer Lower(const Graph& group);

 private:
  std::shared_ptr<const Kernel> MakeKernel(const Emitter& emitter, KernelSpec spec,
                                           const std::string& label);

  Target target_;
  Goal goal_;
  std::vector<const Emitter*> emitters_;
  CompilerHost& host_;
  std::map<Digest, std::shared_ptr<const Kernel>> kernels_;  // By key, without the schedule.
};

// The key of the code that `emitter` writes for `spec`.
KernelKey KeyOf(const Emitter& emitter, const KernelSpec& spec);

// A kernel for `code`, named after its text, so that equal code is in a library once.
Kernel NameKernel(const Emitter& emitter, KernelSpec spec, KernelCode code);

KernelNeeds NeedsOf(const Kernel& kernel);

}  // namespace ingot
