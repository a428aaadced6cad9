#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/requests/sandbox/channel.h"
#include "daemon/tuning/jobs/compare.h"
#include "daemon/tuning/jobs/job_files.h"
#include "driver/trials.h"
#include "support/digest.h"
#include "support/mutex.h"

namespace ingot::tuning {

using Candidate = TrialCandidate;

struct TunableKernel : KernelOutline {
  // Whether there is room for a schedule that needs this much more than the default.
  bool HasRoomFor(int64_t extra_ram, int64_t extra_weights) const {
    return extra_ram <= spare_ram_bytes && extra_weights <= spare_weight_bytes;
  }

  size_t number = 0;
  v1::KernelDescription description;
  Digest id;
};

// A job's model, taken apart for tuning by a TrialMaker in a confined process. That process holds a
// turn while it loads the model, and counts against the memory budget for as long as it lives.
// Thread-safe: callers take turns at it.
class Workload {
 public:
  // For devices like `device`. If the options quantise, this calibrates again, from the cache if
  // that still has the runs. `checkpoint` is kept, and throws to give up.
  Workload(const BuildResources& resources, const Path& folder, v1::TuningJob job,
           const v1::Device& device, std::function<void()> checkpoint);
  ~Workload();

  const Target& target() const { return target_; }
  const std::vector<TunableKernel>& kernels() const { return kernels_; }
  const std::vector<LayerOutline>& layers() const { return outline_.layers; }
  int64_t weight_bytes() const { return outline_.weight_bytes; }
  bool has_separate_layers() const { return outline_.has_separate_layers; }
  // How many copies of this many weights one program on a device may hold.
  int64_t CopiesThatFit(int64_t weight_bytes) const;

  // As TrialMaker's.
  std::optional<Candidate> Lower(const TunableKernel& kernel, const Settings& schedule) const;
  Contestant Package(const TunableKernel& kernel, const Candidate& candidate,
                     const std::string& name) const;
  std::optional<Contestant> PackageWhole(const std::map<size_t, Settings>& schedules,
                                         const std::string& name) const;
  Exercise ExerciseOf(std::optional<size_t> kernel) const;

 private:
  // Gives the outline.
  std::string Load() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string Ask(sandbox::Topic topic, std::string_view body, Contestant* files = nullptr) const;

  const BuildResources& resources_;
  v1::TuningJob job_;
  const Target target_;
  const std::unique_ptr<Requester> files_;
  ModelOutline outline_;
  std::vector<TunableKernel> kernels_;

  mutable absl::Mutex mutex_;
  mutable std::unique_ptr<JobProcess> process_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::tuning
