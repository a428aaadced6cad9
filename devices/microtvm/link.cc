#include "devices/microtvm/link.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "devices/microtvm/wire.h"
#include "support/diagnostic.h"

namespace ingot::microtvm {
namespace {

constexpr uint8_t kEscape = 0xFF;
constexpr uint8_t kEscapedNothing = 0xFE;
constexpr uint8_t kEscapedStart = 0xFD;
constexpr std::string_view kFrameMarker = "\xFF\xFD";
constexpr uint32_t kMaxPayloadBytes = 1 << 20;

enum MessageType : uint8_t { kStart = 0, kStartReply = 1, kTerminate = 2, kLog = 3, kRpc = 0x10 };
constexpr std::string_view kSessionVersion = "\1";

uint16_t ExtendCrc16(uint16_t crc, std::string_view bytes) {
  for (const uint8_t byte : bytes) {
    crc ^= byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc & 0x8000) != 0 ? crc << 1 ^ 0x1021 : crc << 1;
  }
  return crc;
}

void AppendEscaped(std::string& frame, std::string_view bytes) {
  for (const char byte : bytes) frame.append(static_cast<uint8_t>(byte) == kEscape ? 2 : 1, byte);
}

}  // namespace

std::string EncodeFrame(std::string_view payload) {
  std::string frame(kFrameMarker);
  AppendEscaped(frame, Encoded<uint32_t>(payload.size()));
  AppendEscaped(frame, payload);
  AppendEscaped(frame, Encoded(ExtendCrc16(0xFFFF, frame)));
  return frame;
}

std::optional<std::string> FrameDecoder::Push(uint8_t byte) {
  const bool escaped = std::exchange(after_escape_, false);
  if (escaped && byte == kEscapedStart) {
    in_frame_ = true;
    crc_ = ExtendCrc16(0xFFFF, kFrameMarker);
    bytes_.clear();
    return std::nullopt;
  }
  if (!in_frame_) {
    after_escape_ = byte == kEscape;
    return std::nullopt;
  }
  const uint32_t length =
      bytes_.size() < 4 ? kMaxPayloadBytes : WireReader(bytes_).Take<uint32_t>();
  if (bytes_.size() < size_t{4} + length) crc_ = ExtendCrc16(crc_, Encoded(byte));
  if (!escaped && byte == kEscape) {
    after_escape_ = true;
  } else if (length > kMaxPayloadBytes || (escaped && byte != kEscape && byte != kEscapedNothing)) {
    in_frame_ = false;
  } else if (!escaped || byte == kEscape) {
    bytes_ += static_cast<char>(byte);
  }
  if (!in_frame_ || bytes_.size() != size_t{6} + length) return std::nullopt;
  in_frame_ = false;
  if (!bytes_.ends_with(Encoded(crc_))) return std::nullopt;
  return bytes_.substr(4, length);
}

Link::Link(std::unique_ptr<Stream> stream, std::function<void()> checkpoint)
    : stream_(std::move(stream)),
      checkpoint_(std::move(checkpoint)),
      nonce_(static_cast<uint8_t>(std::random_device()())) {}

bool Link::StartSession(Deadline deadline) {
  nonce_ = nonce_ % 255 + 1;
  // If the last frame broke off after an escape, that would swallow the marker of this one.
  stream_->Write(Encoded(kEscapedNothing), deadline);
  Send({nonce_, kStart, std::string(kSessionVersion)}, deadline);
  while (const auto message = Receive(deadline)) {
    if (message->type == kStartReply && (message->session & 0xFF) == nonce_ &&
        message->body == kSessionVersion) {
      session_ = message->session;
      return true;
    }
  }
  return false;
}

std::optional<std::string> Link::Exchange(std::string_view packet, Deadline deadline) {
  Send({session_, kRpc, std::string(packet)}, deadline);
  while (auto message = Receive(deadline)) {
    if (message->type == kTerminate) Fail(code::kUnavailable, "the board restarted");
    if (message->type == kRpc && message->session == session_) return std::move(message->body);
  }
  return std::nullopt;
}

void Link::Send(const Message& message, Deadline deadline) {
  // A failure shows in Receive, as silence or as a closed stream.
  stream_->Write(EncodeFrame(Encoded(message.session) + Encoded(message.type) + message.body),
                 deadline);
}

std::optional<Link::Message> Link::Receive(Deadline deadline) {
  while (true) {
    while (unread_position_ < unread_.size()) {
      const auto payload = decoder_.Push(unread_[unread_position_++]);
      if (!payload || payload->size() < 3) continue;
      WireReader reader(*payload);
      Message message{reader.Take<uint16_t>(), reader.Take<uint8_t>(), payload->substr(3)};
      if (message.type != kLog) return message;
      last_log_ = std::move(message.body);
    }
    if (Deadline::clock::now() >= deadline) return std::nullopt;
    if (checkpoint_) checkpoint_();
    auto bytes =
        stream_->Read(4096, std::min(deadline, DeadlineAfter(std::chrono::milliseconds(100))));
    if (!bytes) Fail(code::kUnavailable, "the connection to the board closed");
    unread_ = std::move(*bytes);
    unread_position_ = 0;
  }
}

}  // namespace ingot::microtvm
