#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/blob.h"
#include "support/mutex.h"
#include "wire/endpoint.h"

namespace ingot::cache {

class RemoteClient;

struct ExecutorSettings {
  wire::EndpointSettings server;  // No executor without an address.
  std::string instance;
  std::map<std::string, std::string> platform;  // Properties that choose its workers.
  bool trusted = false;                         // With weights.
  int jobs = 16;                                // Actions at once, for one build or tuning job.
  int wait_seconds = 30;                        // For a call, and for a free worker.
};

// A script for a POSIX shell, run in a folder of its own.
struct RemoteAction {
  enum Kind : uint8_t { kKernel, kModelCode, kCalibration, kBackend, kTrial };
  Kind kind;  // All but a kernel carry more of a model than its shapes.
  std::string script;
  std::map<std::string, Blob> inputs;  // By relative path. All may be executed.
  std::vector<std::string> outputs;    // Files, and folders that hold only files.
  std::chrono::seconds timeout{1800};
};

// Runs actions on a server of Bazel's Remote Execution API, which does all the scheduling. It is
// only ever a quicker way: what does not succeed there, the caller does here. Thread-safe.
class Executor {
 public:
  using Files = std::map<std::string, Bytes>;

  explicit Executor(ExecutorSettings settings);
  ~Executor();

  // How many actions of this kind to run at once. Zero if there is no executor, if it is not
  // trusted with them, or for a while after one of them has failed.
  int JobsFor(RemoteAction::Kind kind) const;

  // The outputs, by path. Nothing unless the script ran and exited with 0. Throws only what
  // `checkpoint` throws.
  std::optional<Files> Run(const RemoteAction& action, const std::function<void()>& checkpoint);

  // By kind, and by outcome: "done" or "failed".
  using Counts = std::map<std::pair<std::string, std::string>, int64_t>;
  Counts counts() const;

 private:
  Files Execute(const RemoteAction& action, const std::function<void()>& checkpoint);

  const ExecutorSettings settings_;
  const std::unique_ptr<RemoteClient> client_;

  mutable absl::Mutex mutex_;
  std::map<RemoteAction::Kind, std::chrono::steady_clock::time_point> rests_
      ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::cache
