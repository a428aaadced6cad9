#pragma once

// A daemon that follows a coordinator passes it the calls that concern the farm, with their
// callers' own tokens.

#include <memory>
#include <string>

#include "ingot/v1/compiler.pb.h"
#include "wire/endpoint.h"

namespace grpc {
class ServerContext;
class Service;
template <typename Write, typename Read>
class ServerReaderWriter;
}  // namespace grpc

namespace ingot {

class Gate;

// Thread-safe.
class CoordinatorLink {
 public:
  // Throws if the settings are wrong. Does not connect.
  explicit CoordinatorLink(const wire::EndpointSettings& settings);

  const wire::Endpoint& endpoint() const { return endpoint_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // A service of this name, such as "ingot.v1.Farm", whose every method is forwarded.
  std::unique_ptr<grpc::Service> StandIn(const std::string& service, Gate& gate) const;

  // Forwards a Compile call whose first message has been read. Throws the coordinator's error.
  void ForwardCompile(const Gate& gate, grpc::ServerContext& context,
                      grpc::ServerReaderWriter<v1::DaemonMessage, v1::ClientMessage>& stream,
                      const v1::ClientMessage& first) const;

 private:
  wire::Endpoint endpoint_;
  std::shared_ptr<grpc::Channel> channel_;
};

// Whether the request starts a job, or makes a build that a worker will run.
inline bool ConcernsFarm(const v1::CompileRequest& request) {
  return request.has_tune() || request.for_farm();
}

}  // namespace ingot
