#pragma once

#include <memory>

#include "devices/runner/runner.h"

namespace ingot {

// Runs NAME.qnn.bin, which `--emit qnn` makes when the NPU takes the whole model, on an Android
// device. `runtime` is a folder with Qualcomm's qnn-net-run and its libraries. Costs are those of
// whole adb calls, loading included.
std::unique_ptr<Runner> LoadOnQnn(CompiledModel model, const Path& runtime,
                                  const RunnerOptions& options);

}  // namespace ingot
