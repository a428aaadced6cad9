#pragma once

#include <functional>
#include <optional>
#include <string>

#include "daemon/requests/resources.h"
#include "ingot/v1/compiler.pb.h"
#include "support/diagnostic.h"

namespace ingot {

// The daemon's end of a Compile or Session stream.
class ClientLink {
 public:
  virtual ~ClientLink() = default;

  // The next message of the current version. Nothing once no more will come: the client has closed
  // its side, gone away, or sent a newer version.
  virtual std::optional<v1::ClientMessage> Receive() = 0;
  // Returns false if the client has gone. Never called from two threads at once.
  virtual bool Send(const v1::DaemonMessage& message) = 0;
  // Whether the client has gone, or sent a newer version.
  virtual bool IsCancelled() = 0;
};

// Holds the conversation that `opening`, a request, starts: compiles, sends the results, and then
// serves outputs until the client has no more to say. Throws `cancelled` and `protocol-error`.
void Converse(const BuildResources& resources, const std::string& team,
              const v1::ClientMessage& opening, ClientLink& link);

// The whole result of a version that fails with `error`.
v1::DaemonMessage RefusalMessage(uint64_t version, const Error& error);

}  // namespace ingot
