#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "client/cli/connection.h"
#include "ingot/v1/compiler.pb.h"

namespace ingot::cli {

// The client's end of a Compile or Session call, for one thread. A read is always pending, so it
// goes on reading while it writes. Methods throw the call's Error once it has ended. Destroying
// the stream cancels the call.
class CompileStream {
 public:
  CompileStream(Connection& connection, bool session);
  ~CompileStream();

  void Send(const v1::ClientMessage& message);
  // Nothing if no message comes in time.
  std::optional<v1::DaemonMessage> Receive(std::chrono::milliseconds wait);
  // Ends the call in good order. Its status no longer matters.
  void Close();

 private:
  struct Call;
  std::unique_ptr<Call> call_;
};

}  // namespace ingot::cli
