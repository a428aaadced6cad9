#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "devices/runner/runner.h"
#include "devices/worker/messages.h"
#include "ingot/v1/farm.pb.h"
#include "support/stream.h"

namespace ingot {

using SendReply = std::function<void(v1::DeviceReply)>;

// The exception that is being handled, as a `failure`.
v1::DeviceReply CurrentFailure();

// A Runner behind the `input`, `select` and `run` requests of farm.proto.
class DeviceSession {
 public:
  explicit DeviceSession(std::unique_ptr<Runner> runner)
      : runner_(std::move(runner)), inputs_(runner_->model().inputs) {}

  // Only `run` is answered, so the failure of an earlier request is the answer to the next `run`.
  void Handle(const v1::DeviceRequest& request, const SendReply& send);

 private:
  void Run(const v1::RunModel& request, const SendReply& send);

  std::unique_ptr<Runner> runner_;
  TensorAssembler inputs_;
  std::exception_ptr failure_;
};

// Serves a session to a parent process until `stream` ends. Each message is a DeviceRequest or a
// DeviceReply after its size, as 4 little-endian bytes. The first reply is `loaded`, or else the
// `failure` of `load`.
void ServeDeviceSession(const std::function<std::unique_ptr<Runner>()>& load, Stream& stream);

}  // namespace ingot
