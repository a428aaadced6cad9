#include "daemon/requests/calibration/probe.h"

#include "cache/remote/executor.h"
#include "daemon/requests/library/toolchains.h"
#include "support/diagnostic.h"
#include "support/embedded.h"
#include "support/process.h"

namespace ingot {

std::span<const EmbeddedFile> CalibrationDriverFiles();

namespace {

constexpr auto kProbeTime = std::chrono::minutes(30);
constexpr int64_t kProbeMemory = int64_t{32} << 30;

}  // namespace

FileSink& Probe::Restart() {
  folder_.emplace();
  sources_ = {};
  for (const EmbeddedFile& file : CalibrationDriverFiles())
    WriteText(std::string(file.path), file.text);
  return *this;
}

void Probe::Write(const std::string& name, const std::function<void(const Append&)>& produce) {
  AtomicFile file(*folder_ / name);
  Hasher all;
  all.Field(sources_.raw());
  all.Field(name);
  produce([&](std::string_view piece) {
    file.Append(piece);
    all.Update(piece);
  });
  file.Commit();
  sources_ = all.Finish();
}

Path Probe::Program() {
  Path path = *folder_ / "probe";
  if (exists(path)) return path;
  const auto tools = resources_.toolchains.Find("c", "");
  const auto checkpoint = [&] { requester_.Checkpoint("building the calibration program"); };
  const auto key = cache::Key::Of("probe", {requester_.team(), sources_.raw(), tools->identity()})
                       .ChargedTo(requester_.team());
  const Bytes program = resources_.store.GetOrCompute(key, checkpoint, [&] {
    Command command = CompilerCommand(tools->toolchain(), {});
    command.directory = folder_->path();
    command.argv.insert(command.argv.end(),
                        {"-O2", "-ffp-contract=off", "-include", "same_math.h", "main.c", "probe.c",
                         "probe_kernels.c", "probe_weights.c", "-o", "built", "-lm"});
    RunTool(command, {.timeout = kProbeTime, .checkpoint = checkpoint});
    tools->CheckCurrent();
    return ReadFile(*folder_ / "built");
  });
  WriteFile(path, program.view());
  permissions(path, std::filesystem::perms::owner_all);
  return path;
}

Bytes Probe::Run(std::string_view input, const std::string& stage) {
  ++runs_;
  const auto checkpoint = [&] { requester_.Checkpoint(stage); };
  checkpoint();
  const auto key = cache::Key::Of("calibration", {requester_.team(), sources_.raw(), input})
                       .ChargedTo(requester_.team());
  return resources_.store.GetOrCompute(key, checkpoint, [&] {
    ++uncached_runs_;
    if (resources_.executor.JobsFor(cache::RemoteAction::kCalibration) > 0) {
      const cache::RemoteAction action{cache::RemoteAction::kCalibration,
                                       "./probe <input >output",
                                       {{"probe", cache::Blob(MapFile(Program()))},
                                        {"input", cache::Blob(Bytes(std::string(input)))}},
                                       {"output"},
                                       kProbeTime};
      const auto files = resources_.executor.Run(action, checkpoint);
      if (files && files->contains("output")) return std::string(files->at("output").view());
    }
    Command command{{Program()}, folder_->path()};
    command.memory_limit = kProbeMemory;
    const ProcessResult result =
        RunProcess(command, {.timeout = kProbeTime, .checkpoint = checkpoint}, input);
    if (result.ok()) return result.output;
    throw Error({.code = code::kToolFailed,
                 .message = "the float model " + result.Describe(),
                 .notes = result.LogLines()});
  });
}

}  // namespace ingot
