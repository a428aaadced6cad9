#include "devices/project/project.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "devices/microtvm/firmware_runner.h"
#include "devices/microtvm/serial_port.h"
#include "devices/project/api_client.h"
#include "devices/project/recipe.h"
#include "support/diagnostic.h"
#include "support/process.h"

namespace ingot {
namespace {

constexpr auto kProjectToolTimeout = std::chrono::hours(1);
constexpr std::chrono::milliseconds kPortTimeout = std::chrono::seconds(5);

// Firmware in a child process, whose death is explained by its own last words.
class FirmwareProcess : public Process {
 public:
  explicit FirmwareProcess(const Command& command) : Process(command), name_(command.argv[0]) {}

  std::optional<std::string> Read(size_t limit, Deadline deadline) override {
    auto bytes = Process::Read(limit, deadline);
    if (bytes) return bytes;
    const ProcessResult result = Finish(DeadlineAfter(kPortTimeout));
    if (result.ok()) return std::nullopt;
    throw Error(
        {.code = code::kDeviceFailed,
         .message = fmt::format("{} {}", Path(name_).filename().string(), result.Describe()),
         .notes = result.LogLines(),
         .hint = "has the project been built?"});
  }

 private:
  std::string name_;
};

class OwnProject : public Project {
 public:
  OwnProject(const Path& folder, ProjectOptions options, std::function<void()> checkpoint)
      : folder_(absolute(folder)),
        variables_(std::move(options)),
        checkpoint_(std::move(checkpoint)) {
    CheckProjectOptions(variables_);
    const std::string where = (folder / kProjectManifest).string();
    try {
      const nlohmann::json manifest = nlohmann::json::parse(ReadFile(where));
      if (manifest.at("format") != kProjectFormatVersion) {
        Fail(code::kInvalidInput, "{} is for another version of Ingot", Printable(where));
      }
      recipe_ = BoardRecipe::Parse(manifest.at("recipe").dump(), where);
      variables_.merge(manifest.at("options").get<ProjectOptions>());
      variables_.merge(recipe_.variables);
      const Path report = folder / manifest.at("report").get<std::string>();
      firmware_ = {.model = CompiledModel::Load(report.parent_path(), report.stem().string()),
                   .digest = manifest.at("digest"),
                   .standalone = manifest.at("standalone"),
                   .emulated = !recipe_.emulator.empty()};
    } catch (const nlohmann::json::exception& error) {
      Fail(code::kInvalidInput, "{} is damaged: {}", Printable(where), Printable(error.what()));
    }
  }

  std::string Build() override { return RunStep(recipe_.build); }

  std::string Flash() override {
    // What reaches the board, or the emulator, is never older than the sources.
    const std::string log = Build();
    if (!recipe_.flash.empty()) IdentifyBoard();
    return log + RunStep(recipe_.flash);
  }

  std::unique_ptr<Stream> OpenTransport() override {
    const auto& launch = recipe_.program.empty() ? recipe_.emulator : recipe_.program;
    if (!launch.empty()) return std::make_unique<FirmwareProcess>(CommandFor(launch));
    IdentifyBoard();
    if (!variables_.contains("port")) {
      throw Error({.code = code::kDeviceFailed,
                   .message = "cannot tell which serial port leads to the board",
                   .hint = "name it with --option port=/dev/ttyACM0; `ingot devices` lists them"});
    }
    return OpenSerialPort(variables_["port"], kPortTimeout);
  }

  Firmware firmware() override { return firmware_; }

 private:
  // If what is known of the board fits one USB device, fills in its port and serial number, so that
  // the board that is flashed is the one that is talked to.
  void IdentifyBoard() {
    std::vector<UsbSerialPort> ports = ListUsbSerialPorts();
    std::erase_if(ports, [&](const UsbSerialPort& port) {
      std::error_code ignored;
      if (variables_.contains("port")) {
        const std::string& named = variables_["port"];
        return std::filesystem::canonical(named.substr(0, named.rfind('@')), ignored) != port.path;
      }
      if (variables_.contains("serial_number")) {
        return variables_["serial_number"] != port.serial_number;
      }
      return port.usb_id != recipe_.usb_id;
    });
    if (ports.size() != 1) return;
    ProjectOptions found = {{"port", ports[0].path}};
    if (IsPlainSerialNumber(ports[0].serial_number))
      found["serial_number"] = ports[0].serial_number;
    variables_.merge(found);
  }

  Command CommandFor(const BoardRecipe::CommandLine& line) const {
    // Vendors' tools find their SDKs through the environment.
    Command command{
        .argv = Expand(line, variables_), .directory = folder_, .inherit_environment = true};
    std::string& program = command.argv.at(0);
    const bool in_project = program.find('/') != std::string::npos;
    if (in_project) program = folder_ / program;
    if (!FindProgram(program)) {
      throw Error({.code = code::kToolFailed,
                   .message = fmt::format("cannot find the program '{}'", Printable(program)),
                   .hint = in_project ? "run `ingot project build` first"
                                      : "this project needs it installed, and on PATH"});
    }
    return command;
  }

  std::string RunStep(const BoardRecipe::CommandLine& line) const {
    if (line.empty()) return "";
    return RunTool(CommandFor(line), {.timeout = kProjectToolTimeout, .checkpoint = checkpoint_});
  }

  const Path folder_;
  ProjectOptions variables_;
  const std::function<void()> checkpoint_;
  BoardRecipe recipe_;
  Firmware firmware_;
};

}  // namespace

bool IsProject(const Path& folder) {
  return is_directory(folder) && (exists(folder / kProjectManifest) || ServesProjectApi(folder));
}

std::unique_ptr<Project> OpenProject(const Path& folder, const ProjectOptions& options,
                                     const std::function<void()>& checkpoint) {
  if (!IsProject(folder) || exists(folder / kTemplateManifest)) {
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("'{}' is not a project", Printable(folder.string())),
                 .hint = "make one with `ingot project create`"});
  }
  if (!exists(folder / kProjectManifest)) return OpenApiProject(folder, options, checkpoint);
  return std::make_unique<OwnProject>(folder, options, checkpoint);
}

std::unique_ptr<Runner> ConnectToProject(std::shared_ptr<Project> project,
                                         const RunnerOptions& options) {
  Project::Firmware firmware = project->firmware();
  if (firmware.standalone) {
    throw Error({.code = code::kInvalidOption,
                 .message = "standalone firmware takes no inputs from a host",
                 .hint = "create the project without --standalone"});
  }
  return ConnectToFirmware(
      {std::move(firmware.model)},
      {.open = [project = std::move(project)] { return project->OpenTransport(); },
       .digest = std::move(firmware.digest),
       .emulated = firmware.emulated},
      options);
}

std::string ReadStandaloneReport(Project& project, const RunnerOptions& options) {
  const std::unique_ptr<Stream> stream = project.OpenTransport();
  const std::string first_line = fmt::format("model {}\r\n", project.firmware().model.name);
  const Deadline deadline = DeadlineAfter(options.timeout);
  constexpr size_t kMostText = 1 << 20;
  std::string text;
  while (Deadline::clock::now() < deadline && text.size() < kMostText) {
    if (options.checkpoint) options.checkpoint();
    const auto more = stream->Read(4096, DeadlineAfter(std::chrono::milliseconds(100)));
    if (!more) break;
    text += *more;
    // A board that has been running for a while is caught in the middle of a report.
    const size_t start = text.find(first_line);
    const size_t end = text.find("\r\n", text.find("\nstatus ", start));
    if (end == std::string::npos) continue;
    text = text.substr(start, end + 2 - start);
    std::erase(text, '\r');
    return text;
  }
  throw Error({.code = code::kDeviceFailed,
               .message = "the standalone firmware printed no whole report",
               .notes = ProcessResult{.log = text}.LogLines()});
}

}  // namespace ingot
