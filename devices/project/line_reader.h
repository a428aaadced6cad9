#pragma once

#include <optional>
#include <string>

#include "support/diagnostic.h"
#include "support/stream.h"

namespace ingot {

// Cuts a stream into the Project API's messages, which are lines.
class LineReader {
 public:
  explicit LineReader(Stream& stream) : stream_(stream) {}

  // The next line with its newline. Empty at the deadline, and nothing at the stream's end.
  std::optional<std::string> Next(Deadline deadline) {
    while (pending_.find('\n') == std::string::npos) {
      if (pending_.size() > kLongestLine) Fail(code::kOverLimit, "a message exceeds 64 MiB");
      auto more = stream_.Read(kLongestLine, deadline);
      if (!more || more->empty()) return more;
      pending_ += *more;
    }
    std::string line = pending_.substr(0, pending_.find('\n') + 1);
    pending_.erase(0, line.size());
    return line;
  }

 private:
  static constexpr size_t kLongestLine = 64 << 20;
  Stream& stream_;
  std::string pending_;
};

}  // namespace ingot
