#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "devices/runner/runner.h"

namespace ingot {

// Builds the models into one program for the device. They must share a target and differ in name.
// Their files are not needed afterwards. A failed build throws `tool-failed` with the compiler's
// messages.
std::unique_ptr<Runner> LoadRunner(std::vector<CompiledModel> models, const RunnerOptions& options);

// For the one model `name` in an output folder.
std::unique_ptr<Runner> LoadRunner(const Path& folder, std::string_view name,
                                   const RunnerOptions& options = {});

// One of the kinds of device that those choose from. The others are in devices/runner/devices.h.
std::unique_ptr<Runner> LoadOverSerial(std::vector<CompiledModel> models,
                                       const RunnerOptions& options);

}  // namespace ingot
