#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "daemon/service/daemon.h"
#include "support/locations.h"

namespace grpc {
class Server;
}

namespace ingot {

// The daemon's services on its addresses, with gRPC's standard health and reflection services.
class Server {
 public:
  // Starts serving. Throws if an address cannot be used.
  Server(Daemon& daemon, const RunFolder& run);
  // Takes no new call, waits a while for those in progress, and then cancels them.
  ~Server();

  // With the ports that were picked.
  const std::vector<std::string>& addresses() const { return addresses_.get(); }

 private:
  Daemon& daemon_;
  std::shared_future<std::vector<std::string>> addresses_;  // Calls can start before it is known.
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace ingot
