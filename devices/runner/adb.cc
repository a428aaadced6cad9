#include "devices/runner/adb.h"

#include <random>
#include <utility>

#include "devices/runner/devices.h"
#include "devices/runner/harness_runner.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

constexpr auto kAdbStepTimeout = std::chrono::minutes(10);

std::string AdbStep(std::string_view action, const Command& command) {
  ProcessResult result = RunProcess(command, {.timeout = kAdbStepTimeout});
  if (result.ok()) return std::move(result.output);
  result.log += result.output;  // adb reports a failed copy on its standard output.
  throw Error(Diagnostic{.code = code::kDeviceFailed,
                         .message = fmt::format("cannot {}: adb {}", action, result.Describe()),
                         .notes = result.LogLines(),
                         .hint = "`adb devices` lists what is attached and authorised"});
}

class AdbRunner : public HarnessRunner {
 public:
  AdbRunner(std::vector<CompiledModel> models, const RunnerOptions& options, HarnessProgram program,
            std::unique_ptr<AdbFolder> folder)
      : HarnessRunner(std::move(models), options, std::move(program),
                      folder->CommandFor({"./harness"}), CostUnit::kNanoseconds),
        folder_(std::move(folder)) {}
  ~AdbRunner() override { Stop(); }

 private:
  std::unique_ptr<AdbFolder> folder_;
};

}  // namespace

AdbFolder::AdbFolder(std::string_view device) {
  if (!FindProgram("adb")) {
    throw Error(Diagnostic{.code = code::kToolFailed,
                           .message = "cannot find the program 'adb'",
                           .hint = "on Debian: apt install adb"});
  }
  if (device.starts_with("adb:")) serial_ = device.substr(4);
  std::random_device random;
  path_ = fmt::format("/data/local/tmp/ingot-{:08x}{:08x}", random(), random());
  AdbStep("reach the Android device", Adb({"shell", "mkdir " + path_}));
}

AdbFolder::~AdbFolder() {
  try {
    RunProcess(Adb({"shell", "rm -rf " + path_}), {.timeout = std::chrono::seconds(10)});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an unplugged device keeps the folder.
  }
}

void AdbFolder::Push(const Path& file, std::string_view name) const {
  AdbStep(fmt::format("copy '{}' to the device", Printable(name)),
          Adb({"push", absolute(file), fmt::format("{}/{}", path_, name)}));
}

void AdbFolder::Pull(std::string_view name, const Path& destination) const {
  AdbStep(fmt::format("copy '{}' from the device", Printable(name)),
          Adb({"pull", fmt::format("{}/{}", path_, name), absolute(destination)}));
}

std::string AdbFolder::Run(const std::vector<std::string>& argv) const {
  return AdbStep(fmt::format("run '{}' on the device", Printable(argv.at(0))), CommandFor(argv));
}

Command AdbFolder::CommandFor(const std::vector<std::string>& argv) const {
  std::string script = fmt::format("cd {} && exec", path_);
  for (const std::string& argument : argv) script += " " + ShellQuoted(argument);
  return Adb({"shell", "-T", script});  // With no terminal, bytes pass unchanged.
}

Command AdbFolder::Adb(const std::vector<std::string>& arguments) const {
  // adb finds its keys, its server and ANDROID_SERIAL through the environment.
  Command command{.argv = {"adb"}, .inherit_environment = true};
  if (!serial_.empty()) command.argv.insert(command.argv.end(), {"-s", serial_});
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

std::unique_ptr<Runner> LoadOverAdb(std::vector<CompiledModel> models,
                                    const RunnerOptions& options) {
  if (models[0].core != "aarch64" && models[0].core != "c") {
    throw Error(Diagnostic{
        .code = code::kInvalidOption,
        .message = fmt::format("an Android device cannot run code for {}", models[0].target),
        .hint = "compile with -t aarch64"});
  }
  auto folder = std::make_unique<AdbFolder>(options.device);
  const std::string machine = folder->Run({"uname", "-m"});
  if (!machine.starts_with("aarch64")) {
    Fail(code::kDeviceFailed, "the Android device is {}, and only aarch64 is supported",
         Printable(machine.substr(0, machine.find('\n'))));
  }
  // Linked statically, the program needs nothing of Android but its kernel.
  HarnessProgram program = BuildHarness(
      models, {.core = "aarch64", .source = "posix.c", .link_flags = {"-static"}}, options);
  folder->Push(program.path(), "harness");
  folder->Run({"chmod", "700", "harness"});
  return std::make_unique<AdbRunner>(std::move(models), options, std::move(program),
                                     std::move(folder));
}

}  // namespace ingot
