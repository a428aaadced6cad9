#include <algorithm>
#include <utility>

#include "devices/load/load.h"
#include "devices/microtvm/firmware_runner.h"
#include "devices/microtvm/serial_port.h"
#include "devices/project/firmware_files.h"
#include "devices/project/template.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// Firmware that is running answers well within this, and a blank board is not waited for longer.
constexpr std::chrono::milliseconds kProbeTimeout = std::chrono::seconds(2);
constexpr std::chrono::milliseconds kReappearTimeout = std::chrono::seconds(5);

bool CanFlash(const ProjectTemplate& bare, const std::string& board) {
  const std::vector<std::string> boards = bare.boards();
  return std::count(boards.begin(), boards.end(), board) != 0 && !bare.Board(board).flash.empty();
}

bool AlreadyRuns(const std::vector<CompiledModel>& models, const FirmwareConnection& connection,
                 RunnerOptions options) {
  options.timeout = std::min(options.timeout, kProbeTimeout);
  try {
    ConnectToFirmware(models, connection, options);
    return true;
  } catch (const Error& error) {
    if (error.diagnostic().code != code::kDeviceFailed) throw;
    return false;
  }
}

void FlashModels(const ProjectTemplate& bare, const std::vector<CompiledModel>& models,
                 const std::string& port, const RunnerOptions& options) {
  const TempDir folder;
  bare.Generate(folder.path(), {.models = models, .options = {{"board", options.board}}});
  const auto project = OpenProject(folder.path(), {{"port", port}}, options.checkpoint);
  project->Build();
  project->Flash();
}

}  // namespace

std::unique_ptr<Runner> LoadOverSerial(std::vector<CompiledModel> models,
                                       const RunnerOptions& options) {
  const std::string port = options.device.substr(options.device.find(':') + 1);
  OpenSerialPort(port);  // A wrong name must not lead to flashing some other board.
  const FirmwareConnection connection{
      .open = [port] { return OpenSerialPort(port, kReappearTimeout); },
      .digest = FirmwareDigest(models)};
  const ProjectTemplate bare = ProjectTemplate::BuiltIn("bare");
  if (CanFlash(bare, options.board) && !AlreadyRuns(models, connection, options)) {
    FlashModels(bare, models, port, options);
  }
  return ConnectToFirmware(std::move(models), connection, options);
}

}  // namespace ingot
