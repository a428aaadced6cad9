#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "devices/runner/runner.h"
#include "support/files.h"
#include "support/stream.h"

namespace ingot {

// Settings by name, as `--option NAME=VALUE` and the Project API give them.
using ProjectOptions = std::map<std::string, std::string>;

// A folder of firmware sources that was made from a template: Ingot's, or a third party's that
// serves microTVM's Project API. A tool that fails throws `tool-failed` with its messages.
class Project {
 public:
  virtual ~Project() = default;

  // Both return what their tools printed.
  virtual std::string Build() = 0;
  virtual std::string Flash() = 0;

  // Starts the program or the emulator, or opens the board's serial port. The stream must not
  // outlive the project.
  virtual std::unique_ptr<Stream> OpenTransport() = 0;

  struct Firmware {
    CompiledModel model;  // Without files, if the project is a third party's.
    std::string digest;   // FirmwareDigest, or empty if the firmware is not Ingot's.
    bool standalone = false;
    bool emulated = false;
  };
  virtual Firmware firmware() = 0;
};

bool IsProject(const Path& folder);

// `checkpoint` is called several times a second while tools run. Throw from it to cancel.
std::unique_ptr<Project> OpenProject(const Path& folder, const ProjectOptions& options = {},
                                     const std::function<void()>& checkpoint = {});

// A session with the project's host-driven firmware, which must have been built and flashed.
std::unique_ptr<Runner> ConnectToProject(std::shared_ptr<Project> project,
                                         const RunnerOptions& options = {});

// One whole report of the project's standalone firmware, from its `model` line to its `status`.
std::string ReadStandaloneReport(Project& project, const RunnerOptions& options = {});

}  // namespace ingot
