#pragma once

#include <memory>
#include <string>
#include <thread>

namespace httplib {
class Server;
}

namespace ingot {

struct Daemon;

// The daemon's pages and metrics over HTTP, behind the same TLS and tokens as its gRPC services.
// Nothing here changes anything.
class WebServer {
 public:
  // Starts serving on `daemon.config.shared.web`. Throws if that address cannot be used.
  explicit WebServer(Daemon& daemon);
  ~WebServer();

  // With the port that was picked.
  const std::string& url() const { return url_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string url_;
  std::thread listener_;
};

}  // namespace ingot
