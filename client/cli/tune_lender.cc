#include "client/cli/tune_lender.h"

#include <grpcpp/client_context.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>

#include "client/cli/device_flags.h"
#include "client/cli/interrupts.h"
#include "devices/worker/worker.h"
#include "ingot/v1/tuning.grpc.pb.h"
#include "support/stream.h"
#include "support/text.h"

namespace ingot::cli {
namespace {

constexpr int64_t kLenderMemoryLimit = int64_t{16} << 30;
// The daemon sees a new device within a fraction of this.
constexpr int kUpdatesUntilUnsuitable = 5;

std::string DefaultDeviceFor(const std::string& target) {
  const auto core = [](const std::string& name) { return name.substr(0, name.find('+')); };
  const v1::Device host = DescribeDevice({.device = "host"}, HostTarget());
  const auto runs = [&](const std::string& ours) { return core(ours) == core(target); };
  return std::any_of(host.targets().begin(), host.targets().end(), runs) ? "host" : "qemu";
}

// The flags that take another process to the same daemon. The environment passes by itself.
std::vector<std::string> ServerArguments(const ServerSettings& server) {
  const auto& endpoint = server.endpoint;
  const std::pair<const char*, std::string> flags[] = {{"--server", endpoint.address},
                                                       {"--token-file", endpoint.token_file},
                                                       {"--tls-ca", endpoint.tls_ca},
                                                       {"--tls-cert", endpoint.tls_cert},
                                                       {"--tls-key", endpoint.tls_key}};
  std::vector<std::string> arguments;
  for (const auto& [flag, value] : flags) {
    if (!value.empty()) arguments.insert(arguments.end(), {flag, value});
  }
  return arguments;
}

// Follows a job from a thread of its own, to tell a worker when to leave.
class JobEndWatcher {
 public:
  JobEndWatcher(Connection& connection, int64_t id)
      : call_(connection.NewContext()),
        thread_([this, id, channel = connection.channel()] { Follow(channel, id); }) {}
  ~JobEndWatcher() { call_->TryCancel(); }

  void NoteListed() { listed_ = true; }
  bool has_ended() const { return ended_; }
  bool is_unsuitable() const { return updates_unused_ >= kUpdatesUntilUnsuitable; }

 private:
  void Follow(const Connection::Channel& channel, int64_t id) {
    v1::FollowJobRequest request;
    request.set_id(id);
    request.set_after(UINT64_MAX);
    const auto stream = v1::Tuning::Stub(channel).FollowJob(call_.get(), request);
    for (v1::JobUpdate update; stream->Read(&update);) {
      updates_unused_ = listed_ && update.job().devices() == 0 ? updates_unused_ + 1 : 0;
    }
    ended_ = true;
  }

  const std::unique_ptr<grpc::ClientContext> call_;
  std::atomic<bool> listed_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<int> updates_unused_ = 0;
  const std::jthread thread_;
};

// Unlike `ingot worker` it never dials again, so it cannot keep a private daemon from stopping.
class TuneLendCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("JOB", "", "The job's number", &id_).Required();
    flags.Add("--device", "DEVICE", "host, qemu, serial:PORT or adb[:SERIAL]", &options_.device)
        .Required();
    flags.Add("--board", "BOARD", "The board on a serial port", &options_.board);
  }

  ExitStatus Run(Context& context) override {
    const v1::Device device = DescribeDevice(options_, HostTarget());
    JobEndWatcher watcher(context.connection(), id_);
    options_.checkpoint = [&, on_signal = CancelOnSignal()] {
      on_signal();
      if (watcher.has_ended() || watcher.is_unsuitable()) Fail(code::kCancelled, "not needed");
    };
    try {
      LendDevice(NewFarmCall(context.connection()), device, options_,
                 [&] { watcher.NoteListed(); });
    } catch (const Error& error) {
      const std::string& kind = error.diagnostic().code;
      if (kind != code::kCancelled && kind != code::kUnavailable) throw;
    }
    if (!watcher.is_unsuitable()) return kDone;
    Fail(code::kInvalidOption, "'{}' does not suit job {}: it is of the class '{}' and runs {}",
         device.device(), id_, device.device_class(), fmt::join(device.targets(), ", "));
  }

 private:
  int id_ = 0;
  RunnerOptions options_{.timeout = std::chrono::hours(24), .memory_limit = kLenderMemoryLimit};
};

}  // namespace

bool LocalLender::CheckOnWorker() {
  if (worker_ == 0) return false;
  int status = 0;
  if (waitpid(worker_, &status, WNOHANG) == 0) return true;
  worker_ = 0;
  if (status == 0) return false;

  Diagnostic failure{.code = code::kDeviceFailed, .message = "cannot lend this machine's device"};
  std::string text(4096, '\0');
  text.resize(ReadAt(output_, "the worker's output", 0, text.data(), text.size()));
  for (const std::string_view line : SplitLines(text)) failure.notes.emplace_back(line);
  throw Error(std::move(failure));
}

void LocalLender::Serve(const v1::TuningJob& job) {
  if (CheckOnWorker() || job.devices() > 0) return;
  const std::string& target = job.options().target();
  const std::string device = device_.empty() ? DefaultDeviceFor(target) : device_;
  std::vector<std::string> arguments = {
      ExecutablePath(), "tune", "lend",    std::to_string(job.id()),
      "--device",       device, "--board", target};
  for (std::string& word : ServerArguments(context_.server())) arguments.push_back(std::move(word));

  context_.Say(
      fmt::format("no worker suits the job, so this machine lends '{}'", Printable(device)));
  output_ = FileDescriptor(memfd_create("worker output", MFD_CLOEXEC));
  if (!output_) FailOnFile("make", "a file for the worker's output", errno);
  worker_ =
      SpawnDetached(std::move(arguments), OpenForReading("/dev/null"), output_, /*folder=*/".");
}

std::unique_ptr<Subcommand> MakeTuneLend() { return std::make_unique<TuneLendCommand>(); }

}  // namespace ingot::cli
