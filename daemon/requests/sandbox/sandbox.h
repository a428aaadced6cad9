#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "daemon/requests/sandbox/channel.h"
#include "driver/compiler.h"
#include "ingot/v1/compiler.pb.h"
#include "support/mutex.h"

namespace ingot {

class CachingHost;

// Runs each compile, and the compiler's part of each tuning job, in a new, confined process, which
// is sent that model's files and nothing else. The request's own message crosses, and the result is
// plain data, so a new option or field of the report needs nothing here. Thread-safe.
//
// Loading the program takes longer than a small compile, so spare processes wait for jobs.
class Sandbox {
  struct Child;

 public:
  // With `must_filter`, no process is given a model unless its system calls are filtered.
  Sandbox(int64_t memory_bytes, bool must_filter);
  ~Sandbox();

  // One process, which is killed when this is gone. For one thread at a time.
  class Session {
   public:
    // `host` has loaded the files that the request names, and has its turn.
    Session(Sandbox& sandbox, CachingHost& host);
    ~Session();

    // Serves the process until it gives its result. It throws within moments once a checkpoint
    // does, and after any exception the session is of no more use.
    std::string Ask(sandbox::Topic topic, std::string_view body, FileSink& sink);
    // The first question: kCompile or kImport.
    std::string Start(sandbox::Topic topic, const v1::File& model,
                      const v1::CompileOptions& options, FileSink& sink);

   private:
    class Attendant;

    Sandbox& sandbox_;
    CachingHost& host_;
    std::unique_ptr<Child> child_;
    std::unique_ptr<Attendant> attendant_;
    bool is_ready_ = false;
  };

  // As CompileModel, in a Session of its own.
  CompilerResult Compile(const v1::File& model, const v1::CompileOptions& options,
                         CachingHost& host, FileSink& sink);

 private:
  static constexpr int64_t kSpares = 2;

  std::unique_ptr<Child> Take();
  // Starts spare processes and waits for used ones to end, so that no compile waits for either.
  void Tend();
  void NoteUnfiltered(const std::string& cause);

  const int64_t memory_bytes_;
  const bool must_filter_;
  std::atomic<bool> has_warned_ = false;
  absl::Mutex mutex_;
  std::deque<std::unique_ptr<Child>> spares_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Child>> used_ ABSL_GUARDED_BY(mutex_);
  int64_t wanted_ ABSL_GUARDED_BY(mutex_) = kSpares;  // How many more to start.
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread tender_;
};

}  // namespace ingot
