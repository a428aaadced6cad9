#pragma once

#include <exception>
#include <map>
#include <set>

#include "daemon/load/scheduler.h"
#include "daemon/requests/explain.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "driver/compiler.h"

namespace ingot {

// The surroundings of one run of the compiler: kernels from the cache, files from the requester.
// It notes what the run used, since that goes into the result's key.
class CachingHost : public CompilerHost {
 public:
  using Schedule = std::map<std::string, int64_t>;
  using Chooser =
      std::function<void(const Emitter&, const KernelSpec&, const std::vector<Knob>&, Schedule&)>;

  CachingHost(const BuildResources& resources, Requester& requester)
      : resources_(resources), requester_(requester) {}

  std::optional<Bytes> ReadFile(const std::string& path) override;
  std::string GetOrLower(const KernelKey& key, const std::string& label,
                         const std::function<std::string()>& lower) override;
  void ChooseSchedule(const Emitter& emitter, const KernelSpec& spec,
                      const std::vector<Knob>& knobs, Schedule& schedule) override {
    choose_(emitter, spec, knobs, schedule);
  }
  void Checkpoint(std::string_view stage) override;

  // Comes before each run of the compiler, and forgets the kernels of the last.
  void StartRun(Chooser choose);

  // The bytes of a file that the request names.
  Bytes Load(const v1::File& file);

  // Waits until the scheduler lets `request` run with the files loaded so far. The turn lasts as
  // long as this object, and checkpoints enforce its limits.
  void AwaitTurn(const Digest& request);

  // Throws if the run's outcome, good or bad, may not be the model's doing: it was cancelled, a
  // file did not arrive, or one was damaged while in use. The compiler may have caught such errors.
  void CheckOutcome();

  const LocatedFiles& files_read() const { return files_read_; }
  const KernelRecords& kernels() const { return kernels_; }

 private:
  const BuildResources& resources_;
  Requester& requester_;
  std::optional<Scheduler::Turn> turn_;
  int64_t loaded_bytes_ = 0;
  LocatedFiles files_read_;
  std::map<Digest, std::pair<cache::Blob, Bytes>> loaded_;
  std::exception_ptr read_failure_;
  Chooser choose_ = [](const auto&...) {};
  KernelRecords kernels_;
  std::set<Digest> recorded_;
};

}  // namespace ingot
