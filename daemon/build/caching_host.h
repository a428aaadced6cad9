#pragma once

#include <exception>
#include <map>
#include <set>

#include "cache/store.h"
#include "daemon/build/explain.h"
#include "daemon/build/requester.h"
#include "daemon/pipeline/compiler.h"

namespace ingot {

// The surroundings of one run of the compiler: kernels from the cache, files from the requester.
// It notes what the run used, since that goes into the result's key.
class CachingHost : public CompilerHost {
 public:
  CachingHost(cache::Store& store, Requester& requester) : store_(store), requester_(requester) {}

  std::optional<Bytes> ReadFile(const std::string& path) override;
  std::string GetOrLower(const KernelKey& key, const std::string& label,
                         const std::function<std::string()>& lower) override;
  void Checkpoint(std::string_view stage) override { requester_.Checkpoint(stage); }

  // The bytes of a file that the request names.
  Bytes Load(const v1::File& file);

  // Throws if the run's outcome, good or bad, may not be the model's doing: it was cancelled, a
  // file did not arrive, or one was damaged while in use. The compiler may have caught such errors.
  void CheckOutcome();

  const LocatedFiles& files_read() const { return files_read_; }
  const KernelRecords& kernels() const { return kernels_; }

 private:
  cache::Store& store_;
  Requester& requester_;
  LocatedFiles files_read_;
  std::map<Digest, std::pair<cache::Blob, Bytes>> loaded_;
  std::exception_ptr read_failure_;
  KernelRecords kernels_;
  std::set<Digest> recorded_;
};

}  // namespace ingot
