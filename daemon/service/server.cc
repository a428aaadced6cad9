#include "daemon/service/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <sys/stat.h>

#include <limits>
#include <thread>

#include "support/diagnostic.h"
#include "wire/socket.h"

namespace ingot {
namespace {

struct ServiceRow {
  std::unique_ptr<grpc::Service> (*make)(Daemon&);
  const char* forwarded_name =
      nullptr;  // Set if a daemon that has a coordinator leaves it to that.
};

constexpr ServiceRow kServices[] = {
    {MakeCompilerService},
    {MakeAdminService},
    {MakeCommandLineService},
    {MakeFarmService, "ingot.v1.Farm"},
    {MakeTuningService, "ingot.v1.Tuning"},
    {MakeRecordLogService, "ingot.v1.RecordLog"},
};

constexpr int kMostRequestBytes = 32 << 20;  // For CompileInline.

void ConfigureTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  // Otherwise a second daemon on the same port would silently get half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Frees the work of a client that vanished without closing its connection.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

}  // namespace

Server::Server(Daemon& daemon, const RunFolder& run) : daemon_(daemon) {
  std::promise<std::vector<std::string>> bound;
  addresses_ = bound.get_future();
  daemon.addresses = [addresses = addresses_] { return addresses.get(); };

  // Never released: after a large transfer, shutting gRPC down waits ten seconds for a poller.
  grpc_init();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  ConfigureTransport(builder);
  Gate::Install(builder);
  for (const auto& [make, forwarded_name] : kServices) {
    services_.push_back(daemon.coordinator && forwarded_name != nullptr
                            ? daemon.coordinator->StandIn(forwarded_name, daemon.gate)
                            : make(daemon));
    builder.RegisterService(services_.back().get());
  }

  std::vector<std::string> addresses = daemon.config.listen;
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    // gRPC would unlink the socket of a live daemon.
    if (addresses[i].starts_with("unix:") && wire::ConnectUnix(addresses[i].substr(5))) {
      Fail(code::kIoError, "cannot listen on {}: another program does", addresses[i]);
    }
    builder.AddListeningPort(addresses[i],
                             CredentialsFor(daemon.config.shared.access, addresses[i]), &ports[i]);
  }
  if (addresses.empty()) {
    builder.AddListeningPort("unix:" + run.SocketAlias(), grpc::InsecureServerCredentials());
    addresses.push_back("unix:" + run.socket().string());
  }

  server_ = builder.BuildAndStart();
  if (!server_) {
    throw Error(Diagnostic{
        .code = code::kIoError,
        .message = fmt::format("cannot listen on {}", fmt::join(addresses, " and ")),
        .hint = "check that the port is free, or that the socket's folder exists and is writable"});
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (addresses[i].starts_with("unix:")) {
      // The daemon's umask keeps other users out, unless tokens do.
      if (daemon.tokens.required()) chmod(addresses[i].substr(5).c_str(), 0666);
      continue;
    }
    addresses[i] = addresses[i].substr(0, addresses[i].rfind(':') + 1) + std::to_string(ports[i]);
  }
  bound.set_value(std::move(addresses));
}

Server::~Server() {
  server_->GetHealthCheckService()->Shutdown();
  daemon_.gate.Close(std::numeric_limits<int>::max());
  // gRPC's own drain would also wait for health watchers and for idle clients to hang up.
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(daemon_.config.shared.drain_seconds);
  while (daemon_.gate.active_calls() > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
}

}  // namespace ingot
