#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "support/files.h"

namespace ingot::test {

// A Remote Execution API cache in memory, on a Unix socket. It is as strict as the specification
// lets a server be. tests/cluster has a real one.
class RemoteStandIn {
 public:
  struct State {
    std::map<std::string, std::string> blobs;    // By hash.
    std::map<std::string, std::string> results;  // Serialised, by their action's hash.
    int reads = 0;                               // Of results.
    int streams = 0;
    int64_t batch_limit = 2 << 20;
    bool says_read_only = false;
    bool denies_results = false;
    bool hangs = false;  // Until the caller gives up.
  };

  explicit RemoteStandIn(const Path& socket);
  ~RemoteStandIn();

  const std::string& address() const { return address_; }
  void Change(const std::function<void(State&)>& change);
  State state();

 private:
  struct Server;
  std::string address_;
  std::unique_ptr<Server> server_;
};

}  // namespace ingot::test
