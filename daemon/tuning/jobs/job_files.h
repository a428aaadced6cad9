#pragma once

#include <functional>

#include "daemon/requests/requester.h"
#include "daemon/requests/resources.h"
#include "daemon/tuning/jobs/workload.h"
#include "support/files.h"

// A job's own copy of its model's files. The cache may evict them, and the client may leave.
namespace ingot::tuning {

// Fetches every file that `job.model()` and `job.options()` need into `folder`, and makes `job`
// name them by digest. They are on the disk when this returns.
void SaveJobFiles(Requester& requester, const Path& folder, v1::TuningJob& job);

// For devices like `device`. If the options quantise, this calibrates again, from the cache if that
// still has the runs.
std::unique_ptr<Workload> LoadWorkload(const BuildResources& resources, const Path& folder,
                                       const v1::TuningJob& job, const v1::Device& device,
                                       std::function<void()> checkpoint);

}  // namespace ingot::tuning
