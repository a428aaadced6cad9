#include "devices/load/load.h"

#include <utility>

#include "devices/runner/devices.h"
#include "support/cores.h"
#include "support/diagnostic.h"

namespace ingot {

std::unique_ptr<Runner> LoadRunner(std::vector<CompiledModel> models,
                                   const RunnerOptions& options) {
  const std::string& device = options.device;
  if (const size_t npu = models.at(0).target.find("+ethos-u"); npu != std::string::npos) {
    throw Error({.code = code::kInvalidOption,
                 .message = "Ingot has no device with an Ethos-U",
                 .hint = fmt::format("link the output with Arm's core driver in your firmware, or "
                                     "run the model on the core alone: -t {}",
                                     Printable(models[0].target.substr(0, npu)))});
  }
  const bool native = CoreOf(models.at(0).core).is_native();
  if (device == "host" || (device.empty() && native)) return LoadOnHost(std::move(models), options);
  if (options.sanitize) Fail(code::kInvalidOption, "sanitizers run on the device 'host' only");
  if (device == "qemu" || device.empty()) return LoadOnQemu(std::move(models), options);
  if (device == "adb" || device.starts_with("adb:")) return LoadOverAdb(std::move(models), options);
  if (device.starts_with("serial:")) return LoadOverSerial(std::move(models), options);
  throw Error(Diagnostic{.code = code::kInvalidOption,
                         .message = fmt::format("unknown device '{}'", Printable(device)),
                         .hint = "use host, qemu, serial:PORT, adb[:SERIAL] or farm[:LABEL]"});
}

std::unique_ptr<Runner> LoadRunner(const Path& folder, std::string_view name,
                                   const RunnerOptions& options) {
  return LoadRunner({CompiledModel::Load(folder, name)}, options);
}

}  // namespace ingot
