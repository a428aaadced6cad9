#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "daemon/requests/caching_host.h"
#include "daemon/requests/sandbox/sandbox.h"
#include "ingot/v1/tuning.pb.h"
#include "support/files.h"

// A job's own copy of its model's files. The cache may evict them, and the client may leave.
namespace ingot::tuning {

// A confined process that has imported the job's model, and has a turn. `requester` has the files,
// and must outlive it.
struct JobProcess {
  JobProcess(const BuildResources& resources, Requester& requester, const v1::TuningJob& job);

  const v1::CompileOptions options;
  TuningSource untuned;
  CachingHost host;
  std::optional<Sandbox::Session> session;
};

// Fetches every file that `job.model()` and `job.options()` need into `folder`, and makes `job`
// name them by digest. They are on the disk when this returns.
void SaveJobFiles(const BuildResources& resources, Requester& requester, const Path& folder,
                  v1::TuningJob& job);

// Stands in for the client of a job whose files are saved. `job` must outlive it.
std::unique_ptr<Requester> SavedJobFiles(const Path& folder, const v1::TuningJob& job,
                                         std::function<void()> checkpoint);

}  // namespace ingot::tuning
