#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/stream.h"

namespace ingot::microtvm {

// `payload` as it goes on the wire: marked, counted, escaped and checksummed.
std::string EncodeFrame(std::string_view payload);

// Finds frames in a run of bytes, passing over noise and damaged frames.
class FrameDecoder {
 public:
  // The payload of the frame that `byte` completes, if it does.
  std::optional<std::string> Push(uint8_t byte);

 private:
  bool in_frame_ = false;
  bool after_escape_ = false;
  uint16_t crc_ = 0;
  std::string bytes_;  // Unescaped: the length, the payload and the checksum.
};

// The host's side of microTVM's sessions. Frames are not acknowledged, so a loss shows only as
// silence. Throws `unavailable` if the stream closes or the device says that it has restarted.
class Link {
 public:
  Link(std::unique_ptr<Stream> stream, std::function<void()> checkpoint);

  // Tries once to start a new session. Whatever arrives later for an earlier one is ignored, so a
  // late answer cannot pass for the answer to another request.
  bool StartSession(Deadline deadline);

  // Sends one RPC packet and returns the answer, or nothing at the deadline.
  std::optional<std::string> Exchange(std::string_view packet, Deadline deadline);

  // The device's last log message, if any.
  const std::string& last_log() const { return last_log_; }

 private:
  struct Message {
    uint16_t session = 0;
    uint8_t type = 0;
    std::string body;
  };
  void Send(const Message& message, Deadline deadline);
  std::optional<Message> Receive(Deadline deadline);

  std::unique_ptr<Stream> stream_;
  std::function<void()> checkpoint_;
  FrameDecoder decoder_;
  std::string unread_;
  size_t unread_position_ = 0;
  uint8_t nonce_;
  uint16_t session_ = 0;
  std::string last_log_;
};

}  // namespace ingot::microtvm
