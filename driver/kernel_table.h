#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/package/compiled.h"
#include "driver/compiler.h"

namespace ingot {

// One way to compute a kernel, and what it takes.
struct KernelCandidate {
  const Emitter* emitter;
  std::shared_ptr<const Kernel> kernel;
  KernelUse use;
  double cycles = 0;         // Of all its calls, as estimated.
  int64_t weight_bytes = 0;  // Of all its calls.
  // Its scratch, and the part of its output that cannot overwrite an input.
  int64_t ram_bytes = 0;
  int64_t code_bytes = 0;  // Zero until flash is short.
};

// Layers that are the same but for their weights, and so share a kernel.
struct KernelChoice {
  struct Call {
    CompiledProgram* compiled;
    size_t layer;
  };
  const Emitter* emitter;  // For the goal that was asked.
  KernelSpec spec;         // Without a schedule.
  std::vector<Call> calls;
  std::vector<KernelCandidate> candidates;  // The first is the best for the goal that was asked.
  size_t chosen = 0;

  const KernelCandidate& current() const { return candidates[chosen]; }
  // Makes the calls use this candidate.
  void Take(size_t candidate);
};

// The distinct kernels of a library, whose code it gets through the host's cache.
class KernelTable {
 public:
  // Without `tuned`, everything goes to the general lowering.
  KernelTable(const Target& target, Goal goal, int threads, bool tuned, CompilerHost& host);

  // The best tuned emitter for `group`, or null.
  const Emitter* TunedFor(const Graph& group) const;
  // Makes a layer of each of the program's groups. The program must outlive this table's use.
  // `among_shapes` says that other programs have the same weights.
  void Lower(CompiledProgram& compiled, bool among_shapes);

  // A kernel has one candidate until this is called. Then it has every tuned schedule and the
  // preferred one, for each goal, all weighed.
  void AddAlternatives();
  std::vector<KernelChoice>& choices() { return choices_; }

 private:
  void AddCandidates(KernelChoice& choice, Goal goal, bool only_best);
  KernelCandidate MakeCandidate(const KernelChoice& choice, const Emitter& emitter,
                                KernelSpec spec);
  // For `spec.goal`. Sets the facts to match.
  const Emitter& EmitterFor(const KernelChoice& choice, KernelSpec& spec) const;

  Target target_;
  Goal goal_;
  int threads_;
  std::vector<const Emitter*> emitters_;
  CompilerHost& host_;
  std::vector<KernelChoice> choices_;
  std::map<Digest, size_t> by_key_;
};

// A kernel for `code`, named after its text, so that equal code is in a library once.
Kernel NameKernel(const Emitter& emitter, KernelSpec spec, KernelCode code, double cycles);

KernelNeeds NeedsOf(const Kernel& kernel);

}  // namespace ingot
