#include "client/cli/connection.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <thread>
#include <utility>

#include "ingot/v1/admin.grpc.pb.h"
#include "support/flags/flags.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr int kMostAttempts = 5;
constexpr auto kFirstPause = std::chrono::milliseconds(25);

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

Connection::Connection(std::string server, PrivateDaemon::Warn warn) : server_(std::move(server)) {
  if (server_.empty() || server_ == "once") {
    private_daemon_ =
        std::make_unique<PrivateDaemon>(!server_.empty(), std::move(warn), StopIfIdle);
  } else if (server_.find(':') == std::string::npos) {
    Fail(kUsageError, "the server '{}' is not HOST:PORT, unix:PATH or 'once'", server_);
  }
}

const Connection::Channel& Connection::channel() {
  if (channel_) return channel_;
  if (private_daemon_) return channel_ = ChannelOver(private_daemon_->Connect());
  return channel_ = grpc::CreateCustomChannel(server_, grpc::InsecureChannelCredentials(),
                                              NewChannelArguments());
}

bool Connection::AttachToRunning() {
  FileDescriptor socket = private_daemon_->ConnectIfRunning();
  if (!socket) return false;
  channel_ = ChannelOver(std::move(socket));
  return true;
}

std::unique_ptr<grpc::ClientContext> Connection::NewContext() const {
  return std::make_unique<grpc::ClientContext>();
}

void Connection::Check(const grpc::Status& status) const {
  if (status.ok()) return;
  std::vector<Diagnostic> diagnostics = wire::ErrorOf(status).diagnostics();
  Diagnostic& first = diagnostics.front();
  // We only look at calls that we did not cancel, so it was the daemon, in stopping.
  if (first.code == code::kCancelled) first.code = code::kUnavailable;
  if (first.code == code::kUnavailable) {
    first.notes.insert(first.notes.begin(), first.message);
    first.message = private_daemon_ ? "lost the private daemon"
                                    : fmt::format("cannot reach the daemon at {}", server_);
    if (first.hint.empty()) {
      first.hint = private_daemon_ ? private_daemon_->LogHint()
                                   : "check that ingotd runs there, or unset INGOT_SERVER and "
                                     "--server to use a private daemon";
    }
  }
  throw Error(std::move(diagnostics));
}

void Connection::Retry(const std::function<void()>& attempt) {
  auto pause = kFirstPause;
  for (int attempts = 1;; ++attempts, pause *= 2) {
    channel();  // Failing to start a daemon is final.
    try {
      attempt();
      return;
    } catch (const Error& error) {
      if (error.diagnostic().code != code::kUnavailable) throw;
      channel_.reset();
      if (attempts == kMostAttempts) throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace ingot::cli
