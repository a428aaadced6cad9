#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "devices/runner/runner.h"
#include "support/stream.h"

namespace ingot {

// How to reach host-driven firmware.
struct FirmwareConnection {
  // Called again after the connection was lost.
  std::function<std::unique_ptr<Stream>()> open;
  // The FirmwareDigest that Ingot's firmware must report. If empty, any firmware that serves
  // microTVM's AOT executor will do, provided that its tensors have the right sizes.
  std::string digest;
  bool emulated = false;
};

// Connects at once. Throws `device-failed` if the board is silent or runs other models.
//
// Noise and restarts are ridden out, unless a restart lost a model's state. With Ingot's firmware,
// inputs and outputs also carry a CRC-32, and times come from the board's own counter. With other
// firmware, times include the round trip, and there is no profile.
std::unique_ptr<Runner> ConnectToFirmware(std::vector<CompiledModel> models,
                                          FirmwareConnection connection,
                                          const RunnerOptions& options);

}  // namespace ingot
