#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/package/compiled.h"
#include "driver/kernel_identity.h"
#include "driver/options.h"
#include "support/file_sink.h"

// The compiler's part in tuning. As with a compile, only plain data crosses its edge.
namespace ingot {

// One of a model's distinct kernels that has knobs.
struct KernelOutline {
  KernelIdentity identity;
  std::vector<Knob> knobs;
  Settings schedule;           // Its default.
  std::vector<size_t> layers;  // Those that call it.
  // How much more than the default a schedule may take, under the limits and the goal.
  int64_t spare_ram_bytes = 0;
  int64_t spare_weight_bytes = 0;
  bool code_may_grow = true;
};

struct LayerOutline {
  std::string nodes;
  std::string emitter;
  double estimate = 0;  // A guess at its cost, in no unit.
};

// A model with every schedule at its default.
struct ModelOutline {
  std::vector<KernelOutline> kernels;
  std::vector<LayerOutline> layers;
  int64_t weight_bytes = 0;
  // Whether each layer runs by itself, and so can be timed within the model.
  bool has_separate_layers = false;
};

// A kernel with one schedule, as a model of its own.
struct TrialCandidate {
  Settings schedule;
  std::string fingerprint;  // Equal for schedules that come to the same code.
  int64_t ram_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t code_bytes = 0;  // Of its C text.
};

// What a trial is given, and the types of what it gives.
struct TrialPorts {
  std::vector<std::pair<TensorType, Bytes>> inputs;
  std::vector<TensorType> outputs;
};

// Takes a model apart, and writes programs of its parts. A `kernel` is an index into the outline's.
class TrialMaker {
 public:
  TrialMaker(Model model, CompilerOptions options);

  const ModelOutline& outline() const { return outline_; }

  // Nothing if the emitter refuses the schedule.
  std::optional<TrialCandidate> Lower(size_t kernel, const Settings& schedule) const;
  // Writes the output folder of a candidate that Lower gave.
  void Package(size_t kernel, const Settings& schedule, const std::string& name,
               FileSink& sink) const;
  // The same for the whole model. False if it then exceeds a limit, or keeps to it only by running
  // layers row by row.
  bool PackageWhole(const std::map<size_t, Settings>& schedules, const std::string& name,
                    FileSink& sink) const;
  // Without a kernel, the whole model's.
  TrialPorts PortsOf(std::optional<size_t> kernel) const;

 private:
  struct Source {
    const Emitter* emitter;
    KernelSpec spec;
  };

  std::unique_ptr<CompiledProgram> ProgramOf(size_t kernel, const Settings& schedule) const;
  void NoteSpareRoom(KernelOutline& kernel) const;

  const Model model_;
  CompilerOptions options_;
  std::unique_ptr<const CompiledProgram> program_;
  ModelOutline outline_;
  std::vector<Source> sources_;  // Of each kernel.
};

}  // namespace ingot
