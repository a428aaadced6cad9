#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

// `timeout` from now. Zero means no deadline.
Deadline DeadlineAfter(std::chrono::milliseconds timeout);

// Bytes to and from a peer: a child process, a socket, a serial port. One thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Up to `limit` bytes, as soon as there are any. Empty if the deadline passed, and nothing once
  // the peer has closed its end.
  virtual std::optional<std::string> Read(size_t limit, Deadline deadline) = 0;

  // False if the deadline passed or the peer closed its end before all of `data` was taken.
  virtual bool Write(std::string_view data, Deadline deadline) = 0;
};

// A Stream on file descriptors, which it owns and makes non-blocking. Never raises SIGPIPE.
class DescriptorStream : public Stream {
 public:
  // The two may be the same descriptor.
  DescriptorStream(int read_fd, int write_fd);
  DescriptorStream(const DescriptorStream&) = delete;
  DescriptorStream& operator=(const DescriptorStream&) = delete;
  ~DescriptorStream() override;

  std::optional<std::string> Read(size_t limit, Deadline deadline) override;
  bool Write(std::string_view data, Deadline deadline) override;

  // The peer reads the end of its input. Only for two distinct descriptors.
  void CloseWriting();

 private:
  int read_fd_;
  int write_fd_;
};

}  // namespace ingot
