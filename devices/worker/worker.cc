#include "devices/worker/worker.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>
#include <utility>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <sstream>
#include "devices/load/load.h"
#include "devices/worker/device_session.h"
#include "ingot/v1/farm.grpc.pb.h"
#include "support/log.h"
#include "support/mutex.h"
#include "support/ticker.h"
#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot {
namespace {

// One client's use of the device: its files, and then its loaded models.
class WorkerLease {
 public:
  explicit WorkerLease(RunnerOptions options) : options_(std::move(options)) {}

  void Handle(const v1::DeviceRequest& request, const SendReply& send) {
    if (session_) return session_->Handle(request, send);
    try {
      if (failure_) std::rethrow_exception(failure_);
      if (request.has_file()) return Store(request.file());
      if (!request.has_load()) Fail(wire::kProtocolError, "no model is loaded");
      Load(request.load());
      v1::DeviceReply loaded;
      loaded.mutable_loaded();
      send(loaded);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
      if (request.has_load() || request.has_run()) send(CurrentFailure());
    }
  }

 private:
  void Store(const v1::FilePart& part) {
    if (!IsPlainRelativePath(part.path())) {
      Fail(wire::kProtocolError, "refusing the file name '{}'", Printable(part.path()));
    }
    if (!folder_) folder_.emplace();
    if (std::exchange(file_path_, part.path()) != part.path()) {
      if (file_) file_->Commit();
      file_.emplace(*folder_ / part.path());
    }
    file_->Append(part.data());
  }

  void Load(const v1::LoadModels& load) {
    if (!file_ || load.names().empty()) Fail(wire::kProtocolError, "there is nothing to load");
    file_->Commit();
    std::vector<CompiledModel> models;
    for (const std::string& name : load.names()) {
      models.push_back(CompiledModel::Load(folder_->path(), name));
    }
    Log(Severity::kNote, "loading {} for {}{}", models[0].name, Printable(models[0].target),
        models.size() > 1 ? fmt::format(", and {} more", models.size() - 1) : "");
    options_.profile = load.settings().profile();
    options_.trace = load.settings().trace();
    const std::chrono::milliseconds timeout(load.settings().timeout_milliseconds());
    if (timeout.count() > 0) options_.timeout = std::min(options_.timeout, timeout);
    session_.emplace(LoadRunner(std::move(models), options_));
  }

  RunnerOptions options_;
  std::optional<TempDir> folder_;
  std::string file_path_;
  std::optional<AtomicFile> file_;
  std::exception_ptr failure_;
  std::optional<DeviceSession> session_;
};

// The calling thread does the work. A reader thread queues requests, so that an `unload` can cancel
// the work before it, and a ticker keeps the heartbeat.
class WorkerCall {
 public:
  WorkerCall(const FarmCall& call, const RunnerOptions& options)
      : call_(call),
        options_(options),
        stream_(v1::Farm::Stub(call.channel).Lend(call.context.get())) {}

  [[noreturn]] void Serve(const v1::Device& device, const std::function<void()>& on_listed) {
    v1::DeviceReply hello;
    *hello.mutable_hello() = device;
    Send(hello);
    {
      const std::jthread reader([&] { ReadRequests(on_listed); });
      const Ticker ticker(wire::kFarmHeartbeat, [this] { Beat(); });
      try {
        Work();
      } catch (...) {
        call_.context->TryCancel();
        throw;
      }
    }
    call_.check(stream_->Finish());
    Fail(code::kUnavailable, "the daemon ended the call");
  }

 private:
  void Send(const v1::DeviceReply& reply) {
    const Lock lock(send_mutex_);
    stream_->Write(reply);
  }

  void Beat() {
    if (Deadline::clock::now() > give_up_.load()) call_.context->TryCancel();
    v1::DeviceReply heartbeat;
    heartbeat.set_heartbeat(true);
    // A write that is under way is sign of life enough, and may be stuck.
    IfFree(send_mutex_, [&] { stream_->Write(heartbeat); });
  }

  void ReadRequests(const std::function<void()>& on_listed) {
    v1::DeviceRequest request;
    for (bool first = true; stream_->Read(&request); first = false) {
      give_up_ = DeadlineAfter(wire::kFarmSilenceLimit);
      if (first) on_listed();
      if (request.has_heartbeat()) continue;
      if (request.has_unload()) ended_lease_ = request.lease();
      const Lock lock(mutex_);
      requests_.push_back(std::move(request));
    }
    const Lock lock(mutex_);
    ended_lease_ = kAllLeases;
  }

  // Nothing once the call has ended.
  std::optional<v1::DeviceRequest> NextRequest() {
    const Lock lock(mutex_);
    while (ended_lease_ != kAllLeases) {
      if (options_.checkpoint) options_.checkpoint();
      lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                     mutex_) { return !requests_.empty() || ended_lease_ == kAllLeases; },
                 std::chrono::milliseconds(200));
      if (requests_.empty()) continue;
      v1::DeviceRequest request = std::move(requests_.front());
      requests_.pop_front();
      return request;
    }
    return std::nullopt;
  }

  void Work() {
    std::optional<WorkerLease> lease;
    while (const auto request = NextRequest()) {
      const uint64_t number = request->lease();
      if (number <= ended_lease_) {
        lease.reset();
        continue;
      }
      if (!lease) lease.emplace(OptionsForLease(number));
      lease->Handle(*request, [&](v1::DeviceReply reply) {
        reply.set_lease(number);
        Send(reply);
      });
    }
  }

  RunnerOptions OptionsForLease(uint64_t number) const {
    RunnerOptions options = options_;
    options.checkpoint = [this, number] {
      if (options_.checkpoint) options_.checkpoint();
      if (number <= ended_lease_) Fail(code::kCancelled, "the lease has ended");
    };
    return options;
  }

  static constexpr uint64_t kAllLeases = UINT64_MAX;

  const FarmCall& call_;
  const RunnerOptions& options_;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::DeviceReply, v1::DeviceRequest>> stream_;
  absl::Mutex send_mutex_;
  std::atomic<Deadline> give_up_ = DeadlineAfter(wire::kFarmSilenceLimit);
  std::atomic<uint64_t> ended_lease_ = 0;  // Leases count up from 1.

  absl::Mutex mutex_;
  std::deque<v1::DeviceRequest> requests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::string ReplayLease(std::string_view requests, const RunnerOptions& options) {
  namespace util = google::protobuf::util;
  google::protobuf::io::ArrayInputStream stream(requests.data(), static_cast<int>(requests.size()));
  std::ostringstream replies;
  WorkerLease lease(options);
  bool at_end = false;
  for (v1::DeviceRequest request;
       util::ParseDelimitedFromZeroCopyStream(&request, &stream, &at_end); request.Clear()) {
    lease.Handle(request, [&](const v1::DeviceReply& reply) {
      util::SerializeDelimitedToOstream(reply, &replies);
    });
  }
  if (!at_end) Fail(wire::kProtocolError, "a request is damaged");
  return replies.str();
}

void LendDevice(const FarmCall& call, const v1::Device& device, const RunnerOptions& options,
                const std::function<void()>& on_listed) {
  WorkerCall(call, options).Serve(device, on_listed);
}

}  // namespace ingot
