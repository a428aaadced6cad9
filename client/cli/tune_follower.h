#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "client/cli/subcommand.h"
#include "ingot/v1/tuning.pb.h"

namespace ingot::cli {

// Shows a tuning job's progress until it stops, and then its result. Outlasts a daemon's restart.
//
// Its records are appended to `log`, unless that is empty or already has them. `on_running` sees
// each state of the running job, and returns whether to go on following it.
ExitStatus FollowTuningJob(Context& context, int64_t id, const Path& log,
                           const std::function<bool(const v1::TuningJob&)>& on_running);

// Such as "running".
std::string JobStateName(const v1::TuningJob& job);

// Throws unless records can be added to the file: it must be a log, if it exists.
void CheckTuningLog(const Path& path);

}  // namespace ingot::cli
