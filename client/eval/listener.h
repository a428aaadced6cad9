#pragma once

#include <string>

namespace ingot::eval {

// A test harness that waits for one message, as Python's multiprocessing.connection.Listener does
// without a key.
struct Listener {
  std::string host, port;

  // Sends `text` as a pickled string. Throws `io-error` if that has not worked within ten seconds.
  void Send(const std::string& text) const;
};

}  // namespace ingot::eval
