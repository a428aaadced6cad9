#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/cli/device_flags.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommand.h"
#include "devices/microtvm/serial_port.h"
#include "devices/worker/scratch.h"
#include "devices/worker/worker.h"
#include "ingot/v1/farm.grpc.pb.h"
#include "support/log.h"

namespace ingot::cli {
namespace {

constexpr std::chrono::milliseconds kFirstRedialPause(100);
constexpr std::chrono::milliseconds kLongestRedialPause(10'000);

class WorkerCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("--device", "DEVICE", "host, qemu, serial:PORT or adb[:SERIAL]", &options_.device)
        .Required();
    flags.Add("--label", "LABEL", "Clients choose it with --device farm:LABEL", &labels_);
    flags.Add("--board", "BOARD", "The board on a serial port", &options_.board);
    flags.Add("--replay", "FILE", "For an executor: answer these requests, and exit", &replay_);
    flags.Add("--timeout", "SECONDS", "The longest that one run may take (default: 600)",
              &timeout_seconds_);
    flags.Add("--memory-limit", "SIZE", "For each compiler and each model's process (default: 16G)",
              [this](const std::string& text) { options_.memory_limit = ByteSizeFlag(text); });
  }

  ExitStatus Run(Context& context) override {
    const WorkerScratch scratch;
    options_.timeout = std::chrono::seconds(timeout_seconds_);
    options_.checkpoint = CancelOnSignal();
    v1::Device device = DescribeDevice(options_, HostTarget());
    if (!replay_.empty()) {
      fmt::print("{}", ReplayLease(ReadFile(replay_), options_));
      return kDone;
    }
    for (const std::string& label : labels_) device.add_labels(Printable(label));
    try {
      LendUntilStopped(context.connection(), device);
    } catch (const Error& error) {
      if (error.diagnostic().code != code::kCancelled) throw;
    }
    return kDone;
  }

 private:
  // A daemon that was never reached is probably a mistake. One that goes away will come back.
  void LendUntilStopped(Connection& connection, const v1::Device& device) {
    bool was_listed = false;
    std::chrono::milliseconds pause = kFirstRedialPause;
    const auto on_listed = [&] {
      was_listed = true;
      pause = kFirstRedialPause;
      Log(Severity::kNote, "lending {}, which runs {}", device.device(),
          fmt::join(device.targets(), ", "));
    };
    while (true) {
      try {
        connection.Retry([&] { LendDevice(NewFarmCall(connection), device, options_, on_listed); });
      } catch (const Error& error) {
        if (error.diagnostic().code != code::kUnavailable || !was_listed) throw;
        Log(Severity::kWarning, "{}; trying again", error.what());
      }
      for (auto slept = kFirstRedialPause; slept <= pause; slept += kFirstRedialPause) {
        options_.checkpoint();
        std::this_thread::sleep_for(kFirstRedialPause);
      }
      pause = std::min(2 * pause, kLongestRedialPause);
    }
  }

  RunnerOptions options_{.memory_limit = int64_t{16} << 30};
  std::vector<std::string> labels_;
  Path replay_;
  int timeout_seconds_ = 600;
};

// The devices of this machine that need no question to another program.
std::vector<v1::Device> LocalDevices() {
  std::vector<v1::Device> devices;
  for (const char* name : {"host", "qemu"}) {
    try {
      devices.push_back(DescribeDevice({.device = name}, HostTarget()));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its tools are not installed.
    }
  }
  for (const UsbSerialPort& port : ListUsbSerialPorts()) {
    v1::Device& device = devices.emplace_back();
    device.set_device("serial:" + Printable(port.path));
    device.set_device_class(Printable(fmt::format("{} ({})", port.product, port.usb_id)));
  }
  return devices;
}

class DevicesCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    const v1::ListDevicesResponse farm =
        context.connection().Call(&v1::Farm::Stub::ListDevices, {});
    std::vector<std::vector<std::string>> rows = {{"device", "where", "state", "class", "targets"}};
    const auto add_row = [&](const v1::Device& device, const std::string& name,
                             const std::string& where, const char* state) {
      rows.push_back({Printable(name), Printable(where), state, Printable(device.device_class()),
                      fmt::format("{}", fmt::join(device.targets(), " "))});
    };
    context.result() = {{"local", Json::array()}, {"farm", Json::array()}};
    for (const v1::Device& device : LocalDevices()) {
      add_row(device, device.device(), "here", "");
      context.result()["local"].push_back(JsonOf(device));
    }
    for (const v1::Device& device : farm.devices()) {
      add_row(device,
              device.labels().empty()
                  ? "farm"
                  : fmt::format("farm:{}", fmt::join(device.labels(), " farm:")),
              fmt::format("{} at {}", device.device(), device.hostname()),
              device.busy() ? "busy" : "idle");
      context.result()["farm"].push_back(JsonOf(device));
    }
    context.Print(FormatTable("lllll", rows));
    return kDone;
  }
};

}  // namespace

std::unique_ptr<Subcommand> MakeWorker() { return std::make_unique<WorkerCommand>(); }
std::unique_ptr<Subcommand> MakeDevices() { return std::make_unique<DevicesCommand>(); }

}  // namespace ingot::cli
