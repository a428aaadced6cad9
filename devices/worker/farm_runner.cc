#include "devices/worker/farm_runner.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "devices/worker/messages.h"
#include "ingot/v1/farm.grpc.pb.h"
#include "support/stream.h"
#include "support/ticker.h"
#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot {
namespace {

class FarmRunner final : public Runner {
 public:
  FarmRunner(FarmCall call, CompiledModel model, std::function<void()> checkpoint,
             std::function<void(const std::string&)> progress)
      : Runner({std::move(model)}),
        call_(std::move(call)),
        checkpoint_(std::move(checkpoint)),
        progress_(std::move(progress)),
        stream_(v1::Farm::Stub(call_.channel).Session(call_.context.get())) {}
  ~FarmRunner() override { call_.context->TryCancel(); }

  void Open(const v1::OpenDevice& open) {
    v1::DeviceRequest request;
    *request.mutable_open() = open;
    Send(request);
    const v1::Device device = Receive().loaded();
    progress_(fmt::format("running on {} at {}", device.device(), device.hostname()));
  }

 private:
  void Initialize(int index) override {
    v1::DeviceRequest request;
    request.set_select(index);
    Send(request);
    sent_.assign(model().inputs.size(), std::nullopt);
  }

  Execution Execute(const std::vector<Tensor>& inputs, int repeat) override {
    v1::DeviceRequest request;
    for (int i = 0; i < inputs.size(); ++i) {
      if (std::exchange(sent_[i], inputs[i]) == inputs[i]) continue;
      SendTensor(i, model().inputs[i], inputs[i], [&](v1::TensorPart part) {
        *request.mutable_input() = std::move(part);
        Send(request);
      });
    }
    request.mutable_run()->set_repeat(repeat);
    Send(request);

    Execution execution;
    TensorAssembler outputs(model().outputs);
    v1::DeviceReply reply;
    while ((reply = Receive()).has_output()) {
      if (auto tensor = outputs.Add(reply.output()))
        execution.outputs.push_back(std::move(*tensor));
    }
    execution.cost = CostOf(reply.ran());
    if (execution.outputs.size() != model().outputs.size() ||
        execution.cost.runs.size() != repeat ||
        execution.cost.layers.size() > model().layers.size()) {
      Fail(wire::kProtocolError, "the worker's answer does not fit the model");
    }
    return execution;
  }

  // If the call has ended, the next Receive says why.
  void Send(const v1::DeviceRequest& request) {
    if (ended_) Fail(code::kDeviceFailed, "the session with the farm has ended");
    stream_->Write(request);
  }

  v1::DeviceReply Receive() {
    std::atomic<Deadline> deadline = DeadlineAfter(wire::kFarmSilenceLimit);
    v1::DeviceReply reply;
    {
      const Ticker watchdog(std::chrono::milliseconds(100), [&] {
        if (IsCancelled() || Deadline::clock::now() > deadline.load()) call_.context->TryCancel();
      });
      while (!(ended_ = !stream_->Read(&reply)) && reply.has_progress()) {
        deadline = DeadlineAfter(wire::kFarmSilenceLimit);
        progress_(reply.progress());
      }
    }
    if (ended_) {
      if (checkpoint_) checkpoint_();
      call_.check(stream_->Finish());
      Fail(code::kUnavailable, "the daemon ended the session early");
    }
    if (reply.has_failure() && !reply.failure().diagnostics().empty()) {
      throw Error(wire::DiagnosticsOf(reply.failure().diagnostics()));
    }
    return reply;
  }

  bool IsCancelled() const {
    try {
      if (checkpoint_) checkpoint_();
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  const FarmCall call_;
  const std::function<void()> checkpoint_;
  const std::function<void(const std::string&)> progress_;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::DeviceRequest, v1::DeviceReply>> stream_;
  std::vector<std::optional<Tensor>> sent_;  // The inputs that the worker has.
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Runner> LoadOnFarm(FarmCall call, CompiledModel model, const std::string& build_id,
                                   const RunnerOptions& options,
                                   std::function<void(const std::string&)> progress) {
  v1::OpenDevice open;
  open.set_build_id(build_id);
  if (options.device.starts_with("farm:")) open.set_label(options.device.substr(5));
  open.mutable_settings()->set_profile(options.profile);
  open.mutable_settings()->set_trace(options.trace);
  open.mutable_settings()->set_timeout_milliseconds(
      std::min<int64_t>(options.timeout.count(), UINT32_MAX));
  auto runner = std::make_unique<FarmRunner>(std::move(call), std::move(model), options.checkpoint,
                                             std::move(progress));
  runner->Open(open);
  return runner;
}

}  // namespace ingot
