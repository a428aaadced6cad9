#include "daemon/tuning/jobs/device_link.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <sstream>
#include <utility>

#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot::tuning {
namespace {

using SendRequest = std::function<void(const v1::DeviceRequest&)>;

void RequestSelect(const TrialProgram& program, size_t index, const SendRequest& send) {
  v1::DeviceRequest request;
  request.set_select(index);
  send(request);
  for (int i = 0; i < program.inputs.size(); ++i) {
    wire::SplitTensor(i, program.inputs[i].bytes().view(), [&](v1::TensorPart part) {
      *request.mutable_input() = std::move(part);
      send(request);
    });
  }
}

v1::DeviceRequest RunRequest(int repeat) {
  v1::DeviceRequest request;
  request.mutable_run()->set_repeat(repeat);
  return request;
}

class LeasedLink final : public DeviceLink {
 public:
  LeasedLink(std::unique_ptr<DeviceLease> lease, const TrialProgram& program,
             FarmCheckpoint checkpoint)
      : lease_(std::move(lease)), program_(program), checkpoint_(std::move(checkpoint)) {
    lease_->Load(program.files, program.load, checkpoint_);
  }

  void Select(size_t index) override {
    RequestSelect(program_, index,
                  [&](const v1::DeviceRequest& request) { lease_->Send(request); });
  }
  void Run(int repeat) override { lease_->Send(RunRequest(repeat)); }
  v1::DeviceReply Receive() override { return lease_->Receive(checkpoint_); }

 private:
  const std::unique_ptr<DeviceLease> lease_;
  const TrialProgram& program_;
  const FarmCheckpoint checkpoint_;
};

[[noreturn]] void FailOnExecutor() { Fail(kWorkerLost, "the executor did not run the trials"); }

class RecordedLink final : public DeviceLink {
 public:
  explicit RecordedLink(std::string_view replies) {
    google::protobuf::io::ArrayInputStream stream(replies.data(), static_cast<int>(replies.size()));
    answers_.emplace_back();
    for (v1::DeviceReply reply;
         google::protobuf::util::ParseDelimitedFromZeroCopyStream(&reply, &stream, nullptr);
         reply.Clear()) {
      answers_.back().push_back(reply);
      if (!reply.has_output()) answers_.emplace_back();
    }
    const v1::DeviceReply loaded = Next();
    if (loaded.has_loaded()) return;
    if (loaded.failure().diagnostics().empty()) FailOnExecutor();
    throw Error(wire::DiagnosticsOf(loaded.failure().diagnostics()));
  }

  void Select(size_t index) override { answer_ = index + 1; }
  void Run(int repeat) override {
    if (repeat != 1) FailOnExecutor();
    next_ = 0;
  }
  v1::DeviceReply Receive() override { return Next(); }

 private:
  v1::DeviceReply Next() {
    if (answer_ >= answers_.size() || next_ >= answers_[answer_].size()) FailOnExecutor();
    return answers_[answer_][next_++];
  }

  std::vector<std::vector<v1::DeviceReply>> answers_;  // To the load, and to each model's run.
  size_t answer_ = 0;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<DeviceLink> LoadOnLease(std::unique_ptr<DeviceLease> lease,
                                        const TrialProgram& program, FarmCheckpoint checkpoint) {
  return std::make_unique<LeasedLink>(std::move(lease), program, std::move(checkpoint));
}

std::unique_ptr<DeviceLink> LoadOnExecutor(cache::Executor& executor, const TrialProgram& program,
                                           const FarmCheckpoint& checkpoint) {
  std::ostringstream requests;
  const SendRequest record = [&](const v1::DeviceRequest& request) {
    google::protobuf::util::SerializeDelimitedToOstream(request, &requests);
  };
  v1::DeviceRequest request;
  for (const auto& [path, blob] : program.files) {
    request.mutable_file()->set_path(path);
    request.mutable_file()->set_data(std::string(blob.Load().view()));
    record(request);
  }
  *request.mutable_load() = program.load;
  record(request);
  for (int index = 0; index < program.load.names_size(); ++index) {
    RequestSelect(program, index, record);
    record(RunRequest(1));
  }
  const auto files = executor.Run({cache::RemoteAction::kTrial,
                                   "ingot worker --device qemu --replay requests >replies",
                                   {{"requests", cache::Blob(Bytes(requests.str()))}},
                                   {"replies"}},
                                  checkpoint);
  if (!files || !files->contains("replies")) FailOnExecutor();
  return std::make_unique<RecordedLink>(files->at("replies").view());
}

}  // namespace ingot::tuning
