#include <atomic>

#include "daemon/farm/worker_pool.h"
#include "daemon/requests/build.h"
#include "daemon/service/daemon.h"
#include "ingot/v1/farm.grpc.pb.h"
#include "support/log.h"
#include "support/stream.h"
#include "support/ticker.h"
#include "wire/convert.h"
#include "wire/farm.h"

namespace ingot {
namespace {

using SessionStream = grpc::ServerReaderWriter<v1::DeviceReply, v1::DeviceRequest>;
using LendStream = grpc::ServerReaderWriter<v1::DeviceRequest, v1::DeviceReply>;

constexpr auto kWatchInterval = std::chrono::milliseconds(200);
constexpr auto kIdleSessionLimit = std::chrono::minutes(10);
constexpr size_t kMostHelloBytes = 4096;

// One client's model on one device.
class RemoteSession {
 public:
  RemoteSession(Daemon& daemon, grpc::ServerContext& context, SessionStream& stream)
      : daemon_(daemon), context_(context), stream_(stream) {}

  void Serve(const std::string& team) {
    v1::DeviceRequest request;
    if (!stream_.Read(&request) || !request.has_open()) {
      Fail(wire::kProtocolError, "a session must start with `open`");
    }
    Open(team, request.open());
    std::atomic<Deadline> idle_limit = DeadlineAfter(kIdleSessionLimit);
    const Ticker watchdog(kWatchInterval, [&] {
      const bool hogs =
          Deadline::clock::now() > idle_limit.load() && daemon_.workers.IsWanted(*lease_);
      if (hogs || daemon_.gate.is_closed()) context_.TryCancel();
    });
    while (stream_.Read(&request)) {
      idle_limit = kNoDeadline;
      Relay(request);
      idle_limit = DeadlineAfter(kIdleSessionLimit);
    }
  }

 private:
  void Open(const std::string& team, const v1::OpenDevice& open) {
    const FinishedBuild build = FindBuild(daemon_.store, team, open.build_id());
    const DeviceWish wish{team, open.label(), ParseTarget(build.target)};
    lease_ = daemon_.workers.Acquire(wish, CheckpointFor("waiting for a device"));

    v1::LoadModels load;
    load.add_names(build.name);
    *load.mutable_settings() = open.settings();
    lease_->Load(build.files, load, CheckpointFor("building on the worker"));
    v1::DeviceReply loaded;
    *loaded.mutable_loaded() = lease_->device();
    stream_.Write(loaded);
  }

  // Files come from the cache alone, so a client cannot have a worker run code of its own.
  void Relay(const v1::DeviceRequest& request) {
    if (!request.has_input() && !request.has_select() && !request.has_run()) {
      Fail(wire::kProtocolError, "after `open`, a session takes only `input`, `select` and `run`");
    }
    if (request.input().data().size() > 2 * wire::kFarmPartBytes) {
      Fail(wire::kProtocolError, "a part of a tensor may hold at most 1 MiB");
    }
    lease_->Send(request);
    if (!request.has_run()) return;
    const FarmCheckpoint checkpoint = CheckpointFor("running");
    v1::DeviceReply reply;
    do {
      reply = lease_->Receive(checkpoint);
      stream_.Write(reply);
    } while (reply.has_output());
  }

  // Notices a client that has gone, and tells one that has not what it waits for.
  FarmCheckpoint CheckpointFor(const char* stage) {
    return [this, stage, next = DeadlineAfter(kWatchInterval)]() mutable {
      if (daemon_.gate.is_closed()) Fail(code::kUnavailable, "the daemon is stopping");
      if (context_.IsCancelled()) Fail(code::kCancelled, "the client has gone");
      if (Deadline::clock::now() < next) return;
      next = DeadlineAfter(wire::kFarmHeartbeat);
      v1::DeviceReply progress;
      progress.set_progress(stage);
      stream_.Write(progress);
    };
  }

  Daemon& daemon_;
  grpc::ServerContext& context_;
  SessionStream& stream_;
  std::unique_ptr<DeviceLease> lease_;
};

void ListenToWorker(Daemon& daemon, grpc::ServerContext& context, LendStream& stream,
                    LentDevice& worker) {
  std::atomic<Deadline> give_up = DeadlineAfter(wire::kFarmSilenceLimit);
  worker.SendHeartbeat();
  const Ticker watchdog(kWatchInterval, [&, beat = DeadlineAfter(wire::kFarmHeartbeat)]() mutable {
    const Deadline now = Deadline::clock::now();
    if (now > give_up.load() || daemon.gate.is_closed()) context.TryCancel();
    if (now < beat) return;
    beat = now + wire::kFarmHeartbeat;
    worker.SendHeartbeat();
  });
  for (v1::DeviceReply reply; stream.Read(&reply);) {
    give_up = kNoDeadline;  // A wait in Deliver is a slow client's doing.
    worker.Deliver(std::move(reply));
    give_up = DeadlineAfter(wire::kFarmSilenceLimit);
  }
  context.TryCancel();  // Ends any write that is stuck.
}

class FarmService final : public v1::Farm::Service {
 public:
  explicit FarmService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status ListDevices(grpc::ServerContext* context, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      for (v1::Device& device : daemon_.workers.List(caller.team)) {
        *response->add_devices() = std::move(device);
      }
    });
  }

  grpc::Status Session(grpc::ServerContext* context, SessionStream* stream) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      RemoteSession(daemon_, *context, *stream).Serve(caller.team);
    });
  }

  grpc::Status Lend(grpc::ServerContext* context, LendStream* stream) override {
    return daemon_.gate.Serve(*context, [&](const Caller& caller) {
      v1::DeviceReply first;
      if (!stream->Read(&first) || !first.has_hello() || first.ByteSizeLong() > kMostHelloBytes) {
        Fail(wire::kProtocolError, "a worker must start with a `hello` of up to 4 KiB");
      }
      const auto worker = std::make_shared<LentDevice>(
          caller.team, first.hello(),
          [stream](const auto& request) { return stream->Write(request); });
      const v1::Device listed = daemon_.workers.Add(worker);
      Log(Severity::kNote, "worker {} lends '{}' at {}", listed.id(), Printable(listed.device()),
          Printable(listed.hostname()));
      const std::shared_ptr<void> listing(nullptr, [&](void*) { daemon_.workers.Remove(worker); });
      ListenToWorker(daemon_, *context, *stream, *worker);
      Log(Severity::kNote, "worker {} has left", listed.id());
    });
  }

 private:
  Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeFarmService(Daemon& daemon) {
  return std::make_unique<FarmService>(daemon);
}

}  // namespace ingot
