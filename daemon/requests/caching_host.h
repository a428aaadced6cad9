#pragma once

#include <exception>
#include <map>
#include <set>

#include "daemon/load/scheduler.h"
#include "daemon/requests/calibration/probe.h"
#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "daemon/requests/tuning_source.h"
#include "driver/host.h"

namespace ingot {

// The surroundings of one run of the compiler: kernels from the cache, files from the requester.
// It notes what the run used, since that goes into the result's key.
//
// To the rest of the build it stands in for the requester, and adds the turn: checkpoints enforce
// its limits, and a wait for the client may give it up.
class CachingHost : public CompilerHost, public Requester {
 public:
  // All must outlive it. `options` are normalised.
  CachingHost(const BuildResources& resources, Requester& requester,
              const v1::CompileOptions& options, TuningSource& tuning)
      : resources_(resources),
        requester_(requester),
        options_(options),
        tuning_(tuning),
        probe_(resources, *this) {}

  void Checkpoint(std::string_view stage) override;
  const std::string& team() const override { return requester_.team(); }
  LocatedFiles Locate(const std::vector<std::string>& paths) override;
  cache::StoredFile Fetch(const v1::File& file) override;

  // Takes the place of ReadFile, since the compiler is in another process.
  std::optional<cache::Blob> OpenFile(const std::string& path);
  std::optional<Bytes> FindKernel(const KernelKey& key) override;
  void StoreKernel(const KernelKey& key, std::string_view value) override;
  std::vector<std::string> FindAnswers(const std::vector<std::string>& ids) override;
  void StoreAnswers(const std::map<std::string, std::string>& by_id) override;
  std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& kernel,
                                            const std::vector<Knob>& knobs) override {
    return tuning_.Schedules(kernel, knobs);
  }
  std::vector<int64_t> CodeBytes(const std::vector<LinkParts::Piece>& pieces) override;
  FileSink& NewProbe() override { return probe_.Restart(); }
  Bytes RunProbe(std::string_view inputs, const std::string& stage) override {
    return probe_.Run(inputs, stage);
  }

  // The object of each piece, from the cache or the C compiler.
  std::vector<Bytes> BuildObjects(const std::vector<LinkParts::Piece>& pieces);
  // Adds what the run has cost.
  void CountWork(v1::Work& work) const;

  // The bytes of a file that the request names.
  Bytes Load(const v1::File& file) { return Open(file).Load(); }
  // Nothing unless it has been loaded.
  std::optional<cache::Blob> Loaded(const Digest& digest) const;

  // Waits until the scheduler lets `request` run with the files loaded so far. The turn lasts as
  // long as this object.
  void AwaitTurn(const Digest& request);
  Scheduler::Turn& turn() { return *turn_; }

  // Throws if the run's outcome, good or bad, may not be the model's doing: it was cancelled, a
  // file did not arrive, or one was damaged while in use. The compiler may have caught such errors.
  void CheckOutcome();

  const LocatedFiles& files_read() const { return files_read_; }

 private:
  const cache::Blob& Open(const v1::File& file);
  void WaitForClient(const std::function<void()>& wait);
  cache::Key AnswersKeyOf(const std::string& id) const;
  cache::Key CacheKeyOf(const KernelKey& key) const;

  const BuildResources& resources_;
  Requester& requester_;
  const v1::CompileOptions& options_;
  TuningSource& tuning_;
  Probe probe_;
  std::set<std::pair<std::string, bool>> compiled_;  // Symbols, and whether for size.
  int objects_compiled_ = 0;  // Among the last that were built, which are the library's.
  std::optional<Scheduler::Turn> turn_;
  int64_t loaded_bytes_ = 0;
  LocatedFiles files_read_;
  std::map<Digest, cache::Blob> loaded_;
  std::exception_ptr read_failure_;
};

}  // namespace ingot
