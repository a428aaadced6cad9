#pragma once

// Choosing a device, and getting a model onto it: what `run` and `eval` share.

#include <memory>
#include <string>
#include <string_view>

#include "client/cli/compile_client.h"
#include "client/commands/compile_flags.h"
#include "devices/project/project.h"
#include "devices/runner/runner.h"
#include "devices/worker/farm_call.h"

namespace ingot::cli {

class DeviceFlags {
 public:
  // Adds --device and --timeout. This object must then stay where it is.
  void Define(Flags& flags);

  // Compiles the model, reports that, and loads it on the device. `compile.model` may instead be
  // the report NAME.json of an earlier compile.
  std::unique_ptr<Runner> Load(Context& context, const CompileFlags& compile) const;

  // With a checkpoint that throws once SIGINT or SIGTERM has arrived.
  RunnerOptions Options() const;

  std::string device;
  Path qnn_runtime;
  int timeout_seconds = 120;
  bool profile = false, trace = false;
};

// Whether `device` is "farm" or "farm:LABEL".
bool NamesFarm(std::string_view device);

// Whether `path` names the report in an output folder, rather than a model.
bool IsReportPath(const Path& path);
CompiledModel LoadFromReportPath(const Path& path);

// Adds the repeated --option NAME=VALUE.
void DefineProjectOptions(Flags& flags, ProjectOptions& options);

FarmCall NewFarmCall(Connection& connection);

}  // namespace ingot::cli
