#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/runner/runner.h"

// The kinds of device that LoadRunner chooses from.
namespace ingot {

std::unique_ptr<Runner> LoadOnHost(std::vector<CompiledModel> models, const RunnerOptions& options);
std::unique_ptr<Runner> LoadOnQemu(std::vector<CompiledModel> models, const RunnerOptions& options);
std::unique_ptr<Runner> LoadOverAdb(std::vector<CompiledModel> models,
                                    const RunnerOptions& options);

// The targets whose emulator and C compiler are both installed, with all the features they have.
std::vector<std::string> EmulatedTargets();

}  // namespace ingot
