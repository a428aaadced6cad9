#include "client/cli/device_flags.h"

#include <grpcpp/client_context.h>

#include "client/cli/interrupts.h"
#include "client/commands/compile_report.h"
#include "devices/load/load.h"
#include "devices/runner/qnn.h"
#include "devices/worker/farm_runner.h"

namespace ingot::cli {

void DeviceFlags::Define(Flags& flags) {
  flags.Add("--device", "DEVICE",
            "host, qemu, serial:PORT, adb[:SERIAL] or farm[:LABEL] (default: host if the target "
            "runs there, else qemu)",
            &device);
  flags.Add("--qnn-runtime", "DIR",
            "Run what --emit qnn made, with the qnn-net-run and libraries in this folder",
            &qnn_runtime);
  flags.Add("--timeout", "SECONDS", "The longest that one run may take (default: 120)",
            &timeout_seconds);
}

RunnerOptions DeviceFlags::Options() const {
  return {.device = device,
          .profile = profile,
          .trace = trace,
          .timeout = std::chrono::seconds(timeout_seconds),
          .checkpoint = CancelOnSignal()};
}

std::unique_ptr<Runner> DeviceFlags::Load(Context& context, const CompileFlags& compile) const {
  const bool on_farm = NamesFarm(device);
  if (IsReportPath(compile.model)) {
    if (on_farm) Fail(kUsageError, "a worker runs only what the daemon built: name the model file");
    compile.RefuseOptionsBut({"--target", "--toolchain"});
    RunnerOptions options = Options();
    options.compiler = compile.options.toolchain();
    if (!compile.targets.empty()) options.board = compile.targets.back();
    if (!qnn_runtime.empty())
      return LoadOnQnn(LoadFromReportPath(compile.model), qnn_runtime, options);
    return LoadRunner({LoadFromReportPath(compile.model)}, options);
  }

  const TempDir folder;
  CompileJob job = compile.Job(on_farm ? Path() : folder.path());
  job.for_farm = on_farm;
  v1::CompileOptions& request = job.targets[0].options;
  // A phone is not this machine, which is what the default target means.
  if (compile.targets.empty() && device.starts_with("adb")) request.set_target("aarch64");
  CompileOutcome outcome = CompileOrThrow(context, job);
  outcome.output_dir.clear();
  AddOutcomeToResult(context, outcome);
  context.Say(Summarize(outcome));

  RunnerOptions options = Options();
  options.board = request.target();
  options.compiler = request.toolchain();
  if (!qnn_runtime.empty()) {
    return LoadOnQnn(CompiledModel::Load(folder.path(), compile.name()), qnn_runtime, options);
  }
  if (on_farm) {
    return LoadOnFarm(NewFarmCall(context.connection()),
                      CompiledModel::FromReport(outcome.result.report()), outcome.result.build_id(),
                      options, [&context](const std::string& text) { context.ShowProgress(text); });
  }
  context.ShowProgress("building for the device");
  return LoadRunner(folder.path(), compile.name(), options);
}

bool NamesFarm(std::string_view device) { return device == "farm" || device.starts_with("farm:"); }

bool IsReportPath(const Path& path) { return path.extension() == ".json"; }

CompiledModel LoadFromReportPath(const Path& path) {
  return CompiledModel::Load(absolute(path).parent_path(), path.stem().string());
}

void DefineProjectOptions(Flags& flags, ProjectOptions& options) {
  flags
      .Add("--option", "NAME=VALUE", "An option of the project, such as port=/dev/ttyACM0",
           [&options](const std::string& text) {
             const auto [name, value] = PairFlag(text, "NAME=VALUE");
             options[name] = value;
           })
      .Repeated();
}

FarmCall NewFarmCall(Connection& connection) {
  return {connection.channel(), connection.NewContext(),
          [&connection](const grpc::Status& status) { connection.Check(status); }};
}

}  // namespace ingot::cli
