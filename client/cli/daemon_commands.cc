// Neither of these starts a private daemon.

#include <nlohmann/json.hpp>

#include "client/cli/subcommand.h"
#include "ingot/v1/admin.grpc.pb.h"

namespace ingot::cli {
namespace {

bool NoPrivateDaemonRuns(Connection& connection) {
  return connection.private_daemon() != nullptr && !connection.AttachToRunning();
}

class DaemonStatusCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    context.result()["running"] = false;
    if (NoPrivateDaemonRuns(context.connection())) {
      context.Print("No private daemon is running; the next compile starts one.\n");
      return kUnreachable;
    }
    const v1::DaemonStatus status = context.connection().Call(&v1::Admin::Stub::GetStatus, {});
    context.result()["running"] = true;
    context.result().update(JsonOf(status));
    context.Print(FormatTable(
        "ll",
        {{"version", fmt::format("{} (compiler {:.12})", status.version(), status.compiler_id())},
         {"process", fmt::format("{}, up for {} s", status.pid(), status.uptime_seconds())},
         {"calls", fmt::format("{} in progress", status.active_calls())},
         {"address", fmt::format("{}", fmt::join(status.addresses(), ", "))},
         {"cache", status.cache_dir()},
         {"data", status.data_dir()}}));
    return kDone;
  }
};

class DaemonStopCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    Connection& connection = context.connection();
    context.result()["stopped"] = false;
    if (NoPrivateDaemonRuns(connection)) {
      context.Say("No private daemon is running.");
      return kDone;
    }
    // Not retried, since that would start a daemon only to stop it.
    v1::StopResponse response;
    const grpc::Status status =
        v1::Admin::Stub(connection.channel()).Stop(connection.NewContext().get(), {}, &response);
    const PrivateDaemon* own = connection.private_daemon();
    const bool was_stopping = own != nullptr && status.error_code() == grpc::UNAVAILABLE;
    if (!was_stopping) connection.Check(status);
    connection.Disconnect();
    if (own != nullptr) own->AwaitExit();
    context.result()["stopped"] = true;
    return kDone;
  }
};

}  // namespace

std::unique_ptr<Subcommand> MakeDaemonStatus() { return std::make_unique<DaemonStatusCommand>(); }
std::unique_ptr<Subcommand> MakeDaemonStop() { return std::make_unique<DaemonStopCommand>(); }

}  // namespace ingot::cli
