#include "client/cli/connection.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <random>
#include <thread>
#include <utility>

#include "ingot/v1/admin.grpc.pb.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr std::chrono::milliseconds kFirstPause{25};
constexpr std::chrono::milliseconds kLongestPause{5000};
constexpr std::chrono::milliseconds kPrivatePatience{400};
// Enough for a restart, or for a balancer to notice a dead replica; a wrong address fails soon.
constexpr std::chrono::seconds kServerPatience{5};
constexpr std::chrono::minutes kOverloadPatience{10};

// Random, or clients that were turned away together would come back together.
std::chrono::milliseconds PauseAfter(std::chrono::milliseconds paused) {
  const int64_t longest = std::min(kFirstPause + paused, kLongestPause).count();
  std::random_device random;
  return std::chrono::milliseconds(std::uniform_int_distribution(longest / 2, longest)(random));
}

grpc::ChannelArguments NewChannelArguments() {
  // Never released: the last channel would otherwise shut gRPC down, and wait for its threads.
  [[maybe_unused]] static const bool kInitialized = (grpc_init(), true);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // So that a fresh channel dials at once, rather than sharing a failed one's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

Connection::Channel ChannelOver(FileDescriptor socket) {
  return grpc::CreateCustomInsecureChannelFromFd("ingotd", socket.Release(), NewChannelArguments());
}

// Returns false only if the daemon is busy.
bool StopIfIdle(FileDescriptor socket) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5));
  v1::StopRequest request;
  request.set_only_if_idle(true);
  v1::StopResponse response;
  const grpc::Status status =
      v1::Admin::Stub(ChannelOver(std::move(socket))).Stop(&context, request, &response);
  return status.error_code() != grpc::FAILED_PRECONDITION;
}

}  // namespace

bool IsWorthRetrying(const Diagnostic& error) {
  return error.code == code::kUnavailable || error.code == wire::kOverloaded;
}

Connection::Connection(ServerSettings settings, PrivateDaemon::Warn warn)
    : settings_(std::move(settings)), warn_(std::move(warn)) {
  const std::string& server = settings_.endpoint.address;
  if (server.empty() || server == "once") {
    private_daemon_ = std::make_unique<PrivateDaemon>(!server.empty(), warn_, StopIfIdle);
  } else {
    endpoint_.emplace(settings_.endpoint);
  }
}

const Connection::Channel& Connection::channel() {
  if (channel_) return channel_;
  if (private_daemon_) return channel_ = ChannelOver(private_daemon_->Connect());
  return channel_ = endpoint_->Dial(NewChannelArguments());
}

bool Connection::AttachToRunning() {
  FileDescriptor socket = private_daemon_->ConnectIfRunning();
  if (!socket) return false;
  channel_ = ChannelOver(std::move(socket));
  return true;
}

std::unique_ptr<grpc::ClientContext> Connection::NewContext() const {
  return endpoint_ ? endpoint_->NewContext() : std::make_unique<grpc::ClientContext>();
}

void Connection::Check(const grpc::Status& status) const {
  if (status.ok()) return;
  std::vector<Diagnostic> diagnostics = wire::ErrorOf(status).diagnostics();
  Diagnostic& first = diagnostics.front();
  // We only look at calls that we did not cancel, so it was the daemon, in stopping.
  if (first.code == code::kCancelled) first.code = code::kUnavailable;
  if (first.code == code::kUnavailable) {
    first.notes.insert(first.notes.begin(), first.message);
    first.message = private_daemon_
                        ? "lost the private daemon"
                        : fmt::format("cannot reach the daemon at {}", endpoint_->address());
    if (first.hint.empty()) {
      first.hint = private_daemon_ ? private_daemon_->LogHint()
                   : endpoint_->uses_tls()
                       ? "check that ingotd runs there with TLS, and the certificates: --tls-ca, "
                         "--tls-cert and --tls-key"
                       : "check that ingotd runs there (write grpcs://HOST:PORT if it has TLS), or "
                         "unset INGOT_SERVER and --server to use a private daemon";
    }
  }
  throw Error(std::move(diagnostics));
}

std::chrono::milliseconds Connection::PatienceFor(const Diagnostic& error) const {
  if (settings_.retry_time) return *settings_.retry_time;
  if (error.code == wire::kOverloaded && !(endpoint_ && settings_.fall_back))
    return kOverloadPatience;
  return endpoint_ ? kServerPatience : kPrivatePatience;
}

void Connection::Retry(const std::function<void()>& attempt) {
  // Each kind of failure has its own patience, which a long attempt does not use up.
  std::map<std::string, std::chrono::milliseconds> paused;
  while (true) {
    channel();  // Failing to start a daemon is final.
    try {
      attempt();
      return;
    } catch (const Error& error) {
      const Diagnostic& cause = error.diagnostic();
      if (!IsWorthRetrying(cause)) throw;
      channel_.reset();
      std::chrono::milliseconds& so_far = paused[cause.code];
      const std::chrono::milliseconds left = PatienceFor(cause) - so_far;
      if (left.count() <= 0) throw;
      if (so_far.count() == 0 && cause.code == wire::kOverloaded) {
        warn_({.severity = Severity::kNote,
               .code = cause.code,
               .message = cause.message + "; retrying"});
      }
      const std::chrono::milliseconds pause = std::min(PauseAfter(so_far), left);
      so_far += pause;
      std::this_thread::sleep_for(pause);
    }
  }
}

void Connection::RetryOrFallBack(const std::function<void()>& attempt) {
  try {
    return Retry(attempt);
  } catch (const Error& error) {
    if (!endpoint_ || !settings_.fall_back || !IsWorthRetrying(error.diagnostic())) throw;
    warn_({.severity = Severity::kWarning,
           .code = error.diagnostic().code,
           .message = error.diagnostic().message + "; using a private daemon"});
  }
  endpoint_.reset();
  private_daemon_ = std::make_unique<PrivateDaemon>(/*temporary=*/false, warn_, StopIfIdle);
  Retry(attempt);
}

}  // namespace ingot::cli
