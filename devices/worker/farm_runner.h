#pragma once

#include <functional>
#include <memory>
#include <string>

#include "devices/runner/runner.h"
#include "devices/worker/farm_call.h"

namespace ingot {

// Loads the daemon's build `build_id`, which `model` describes, on a worker's device.
// `options.device` is "farm" or "farm:LABEL". `progress` hears of waits, and of the device.
std::unique_ptr<Runner> LoadOnFarm(FarmCall call, CompiledModel model, const std::string& build_id,
                                   const RunnerOptions& options,
                                   std::function<void(const std::string&)> progress);

}  // namespace ingot
