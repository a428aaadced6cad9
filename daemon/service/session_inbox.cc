#include "daemon/service/session_inbox.h"

#include <utility>

#include "wire/convert.h"

namespace ingot {

void SessionInbox::Push(v1::ClientMessage message) {
  constexpr size_t kMostWaiting = 8;
  const Lock lock(mutex_);
  if (message.has_request()) {
    if (newest_version_ && message.version() <= *newest_version_) {
      Fail(wire::kProtocolError, "a session's versions must increase");
    }
    newest_version_ = message.version();
    request_ = std::move(message);
    messages_.clear();
  } else if (!newest_version_) {
    Fail(wire::kProtocolError, "a stream must start with a request");
  } else if (message.version() == newest_version_) {
    lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return closed_ || messages_.size() < kMostWaiting;
    });
    if (!closed_) messages_.push_back(std::move(message));
  }
}

void SessionInbox::Close() {
  const Lock lock(mutex_);
  closed_ = true;
}

std::optional<v1::ClientMessage> SessionInbox::NextRequest(std::chrono::milliseconds wait) {
  const Lock lock(mutex_);
  lock.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return closed_ || request_; }, wait);
  return std::exchange(request_, std::nullopt);
}

std::optional<v1::ClientMessage> SessionInbox::NextMessage(const std::function<bool()>& give_up) {
  const Lock lock(mutex_);
  const auto is_ready = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return closed_ || request_ || !messages_.empty();
  };
  while (!lock.Await(is_ready, std::chrono::milliseconds(200))) {
    if (give_up()) return std::nullopt;
  }
  if (request_ || messages_.empty()) return std::nullopt;
  v1::ClientMessage message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

bool SessionInbox::HasNewerVersion() {
  const Lock lock(mutex_);
  return request_.has_value();
}

bool SessionInbox::IsDrained() {
  const Lock lock(mutex_);
  return closed_ && !request_;
}

}  // namespace ingot
