#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/cli/private_daemon.h"
#include "client/cli/server_settings.h"
#include "support/diagnostic.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace ingot::cli {

// Whether the daemon was unavailable or overloaded.
bool IsWorthRetrying(const Diagnostic& error);

// The way to a daemon: the one that the user named, or else a private one, started on demand.
class Connection {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;

  Connection(ServerSettings settings, PrivateDaemon::Warn warn);

  // Throws `unavailable` if a private daemon cannot be started.
  const Channel& channel();
  void Disconnect() { channel_.reset(); }
  // For one call, with whatever every call must carry.
  std::unique_ptr<grpc::ClientContext> NewContext() const;

  // Runs `attempt`, and again on a fresh channel while what it throws is worth retrying, with
  // growing, random pauses. Every call of the API is safe to repeat.
  void Retry(const std::function<void()>& attempt);
  // For work that any daemon can do: when that fails and the user allows it, turns to a private
  // daemon for good.
  void RetryOrFallBack(const std::function<void()>& attempt);

  // One unary call, with retries; throws if it fails. For example:
  //   const v1::DaemonStatus status = connection.Call(&v1::Admin::Stub::GetStatus, {});
  template <typename Stub, typename Request, typename Response>
  Response Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request) {
    Response response;
    Retry([&] {
      Stub stub(channel());
      Check((stub.*method)(NewContext().get(), request, &response));
    });
    return response;
  }
  // Throws the Error that `status` stands for, unless it is OK.
  void Check(const grpc::Status& status) const;

  // Null if the user named a server.
  PrivateDaemon* private_daemon() { return private_daemon_.get(); }
  // Connects to the private daemon that is running, of whatever build. False if there is none.
  bool AttachToRunning();

 private:
  // How long the pauses between attempts may be in all.
  std::chrono::milliseconds PatienceFor(const Diagnostic& error) const;

  const ServerSettings settings_;
  const PrivateDaemon::Warn warn_;
  // Exactly one of these two is set.
  std::optional<wire::Endpoint> endpoint_;
  std::unique_ptr<PrivateDaemon> private_daemon_;
  Channel channel_;
};

}  // namespace ingot::cli
