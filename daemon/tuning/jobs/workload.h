#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/package/compiled.h"
#include "daemon/tuning/jobs/compare.h"
#include "driver/options.h"
#include "support/digest.h"

namespace ingot::tuning {

// One of a model's distinct kernels that has knobs.
struct TunableKernel {
  v1::KernelDescription description;
  Digest id;
  const Emitter* emitter = nullptr;
  KernelSpec spec;  // With the default schedule.
  std::vector<Knob> knobs;
  std::vector<size_t> layers;  // Those that call it.
};

// A kernel with one schedule, as a model of its own.
struct Candidate {
  Contestant Package(const std::string& name) const;

  Settings schedule;
  std::shared_ptr<const CompiledProgram> program;
  // Equal for schedules that come to the same code.
  std::string fingerprint;
  int64_t ram_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t code_bytes = 0;  // Of its C text.
};

// A model, taken apart for tuning. Immutable, so any number of threads may use it.
class Workload {
 public:
  Workload(Model model, CompilerOptions options, std::function<void()> checkpoint = {});

  // With every schedule at its default.
  const CompiledProgram& program() const { return *program_; }
  const std::vector<TunableKernel>& kernels() const { return kernels_; }
  // A guess at a layer's cost, in no unit.
  double Estimate(size_t layer) const;

  // Nothing if the emitter refuses the schedule.
  std::optional<Candidate> Lower(const TunableKernel& kernel, const Settings& schedule) const;
  Exercise ExerciseOf(const TunableKernel& kernel) const;

  // Whether the limits and the goal leave room for a schedule that needs this much more.
  bool HasRoomFor(const TunableKernel& kernel, int64_t extra_ram, int64_t extra_weights) const;
  // How many copies of this many weights one program on a device may hold.
  int64_t CopiesThatFit(int64_t weight_bytes) const;
  int64_t weight_bytes() const { return weight_bytes_; }

  // Whether each layer runs by itself, and so can be timed within the model.
  bool HasSeparateLayers() const;
  // The whole model, with these schedules by kernel id. Nothing if it then exceeds a limit, or
  // keeps to it only by running layers row by row.
  std::optional<Contestant> PackageWhole(const std::map<Digest, Settings>& schedules,
                                         const std::string& name) const;
  Exercise WholeExercise() const;

 private:
  const Model model_;
  CompilerOptions options_;
  const std::function<void()> checkpoint_;
  std::unique_ptr<const CompiledProgram> program_;
  std::vector<TunableKernel> kernels_;
  int64_t weight_bytes_ = 0;
};

}  // namespace ingot::tuning
