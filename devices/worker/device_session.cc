#include "devices/worker/device_session.h"

#include <algorithm>
#include <utility>

#include "devices/microtvm/wire.h"
#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot {
namespace {

std::optional<std::string> ReadExactly(Stream& stream, size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const auto more = stream.Read(size - bytes.size(), kNoDeadline);
    if (!more) return std::nullopt;
    bytes += *more;
  }
  return bytes;
}

bool ReadDelimited(Stream& stream, v1::DeviceRequest& request) {
  const auto header = ReadExactly(stream, sizeof(uint32_t));
  if (!header) return false;
  const auto size = microtvm::WireReader(*header).Take<uint32_t>();
  const auto body = size <= 2 * wire::kFarmPartBytes ? ReadExactly(stream, size) : std::nullopt;
  if (!body || !request.ParseFromString(*body)) Fail(wire::kProtocolError, "a request is damaged");
  return true;
}

}  // namespace

v1::DeviceReply CurrentFailure() {
  v1::DeviceReply reply;
  wire::AddDiagnostics(wire::CurrentError().diagnostics(),
                       *reply.mutable_failure()->mutable_diagnostics());
  return reply;
}

void DeviceSession::Handle(const v1::DeviceRequest& request, const SendReply& send) {
  try {
    if (request.has_run()) {
      Run(request.run(), send);
    } else if (request.has_select()) {
      runner_->Select(static_cast<int>(request.select()));
      inputs_ = TensorAssembler(runner_->model().inputs);
    } else if (!request.has_input()) {
      Fail(wire::kProtocolError, "a session takes only `input`, `select` and `run`");
    } else if (auto tensor = inputs_.Add(request.input())) {
      runner_->SetInput(static_cast<int>(request.input().index()), std::move(*tensor));
    }
  } catch (const std::exception&) {
    if (request.has_run()) {
      send(CurrentFailure());
    } else if (!failure_) {
      failure_ = std::current_exception();
    }
  }
}

void DeviceSession::Run(const v1::RunModel& request, const SendReply& send) {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  inputs_.CheckComplete();
  if (request.repeat() > wire::kMostRepeats) {
    Fail(code::kOverLimit, "a run can be repeated at most {} times", wire::kMostRepeats);
  }
  const RunCost cost = runner_->Run(std::max(static_cast<int>(request.repeat()), 1));
  for (int i = 0; i < runner_->outputs().size(); ++i) {
    SendTensor(i, runner_->model().outputs[i], runner_->outputs()[i], [&](v1::TensorPart part) {
      v1::DeviceReply reply;
      *reply.mutable_output() = std::move(part);
      send(std::move(reply));
    });
  }
  v1::DeviceReply reply;
  *reply.mutable_ran() = CostMessage(cost);
  send(std::move(reply));
}

void ServeDeviceSession(const std::function<std::unique_ptr<Runner>()>& load, Stream& stream) {
  const SendReply send = [&](const v1::DeviceReply& reply) {
    const std::string body = reply.SerializeAsString();
    stream.Write(microtvm::Encoded<uint32_t>(body.size()) + body, kNoDeadline);
  };
  std::optional<DeviceSession> session;
  try {
    session.emplace(load());
  } catch (const std::exception&) {
    send(CurrentFailure());
    return;
  }
  v1::DeviceReply loaded;
  loaded.mutable_loaded();
  send(loaded);
  for (v1::DeviceRequest request; ReadDelimited(stream, request);) session->Handle(request, send);
}

}  // namespace ingot
