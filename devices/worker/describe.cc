#include <unistd.h>

#include <fstream>

#include "devices/microtvm/serial_port.h"
#include "devices/runner/adb.h"
#include "devices/runner/devices.h"
#include "devices/worker/worker.h"
#include "support/diagnostic.h"
#include "support/toolchain.h"

namespace ingot {
namespace {

std::string HostCpuName(const std::string& fallback) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t value = line.find(": ");
    if (line.starts_with("model name") && value != std::string::npos) return line.substr(value + 2);
  }
  return fallback;
}

std::string Hostname() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

}  // namespace

v1::Device DescribeDevice(const RunnerOptions& options, const std::string& host_target) {
  const std::string& name = options.device;
  std::string device_class = name;
  std::vector<std::string> targets;
  if (name == "host") {
    FindToolchain("c");
    device_class = HostCpuName(host_target);
    targets = {host_target};
    if (host_target.starts_with("x86-64-v4")) targets.emplace_back("x86-64-v3");
    if (host_target != "c") targets.emplace_back("c");
  } else if (name == "qemu") {
    targets = EmulatedTargets();
  } else if (name == "adb" || name.starts_with("adb:")) {
    FindToolchain("aarch64");
    const AdbFolder phone(name);
    const bool dotprod = phone.Run({"cat", "/proc/cpuinfo"}).find("asimddp") != std::string::npos;
    const std::string model = phone.Run({"getprop", "ro.product.model"});
    device_class = model.substr(0, model.find('\n'));
    targets = {dotprod ? "aarch64+dotprod" : "aarch64", "c"};
  } else if (name.starts_with("serial:") && !options.board.empty()) {
    OpenSerialPort(name.substr(name.find(':') + 1));
    device_class = options.board;
    targets = {options.board};
  } else {
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("cannot lend the device '{}'", Printable(name)),
                 .hint = "use host, qemu, adb[:SERIAL], or serial:PORT with --board"});
  }
  if (targets.empty()) {
    throw Error({.code = code::kToolFailed,
                 .message = "no target has both its emulator and its C compiler installed",
                 .hint = "on Debian: apt install qemu-system-arm gcc-arm-none-eabi"});
  }
  v1::Device device;
  device.set_device(Printable(name));
  device.set_hostname(Printable(Hostname()));
  device.set_device_class(Printable(device_class));
  device.mutable_targets()->Assign(targets.begin(), targets.end());
  return device;
}

}  // namespace ingot
