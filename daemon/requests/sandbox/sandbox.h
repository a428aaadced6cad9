#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"
#include "support/mutex.h"

namespace ingot {

class CachingHost;

// Runs each compile in a new, confined process, which is sent that compile's files and nothing
// else. The request's own message crosses, and the result is plain data, so a new option or field
// of the report needs nothing here. Thread-safe.
//
// Loading the program takes longer than a small compile, so one process always waits for a job.
class Sandbox {
 public:
  explicit Sandbox(int64_t memory_bytes);
  ~Sandbox();

  // As CompileModel. `host` has loaded the files that the request names, and has its turn. The
  // process is gone when this returns, as it does within moments once a checkpoint throws.
  CompilerResult Compile(const v1::File& model, const v1::CompileOptions& options,
                         CachingHost& host, FileSink& sink);

 private:
  struct Child;
  std::unique_ptr<Child> Take();
  void Replenish();

  const int64_t memory_bytes_;
  std::atomic<bool> has_warned_ = false;
  absl::Mutex mutex_;
  std::unique_ptr<Child> spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot
