#include "daemon/service/session_inbox.h"

#include <utility>

#include "wire/convert.h"

namespace ingot {

void SessionInbox::Push(v1::ClientMessage message) {
  constexpr size_t kMostWaiting = 8;
  std::unique_lock lock(mutex_);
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
    changed_.wait(lock, [&] { return closed_ || messages_.size() < kMostWaiting; });
    if (!closed_) messages_.push_back(std::move(message));
  }
  changed_.notify_all();
}

void SessionInbox::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

std::optional<v1::ClientMessage> SessionInbox::NextRequest(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, wait, [&] { return closed_ || request_; });
  return std::exchange(request_, std::nullopt);
}

std::optional<v1::ClientMessage> SessionInbox::NextMessage(const std::function<bool()>& give_up) {
  std::unique_lock lock(mutex_);
  const auto is_ready = [&] { return closed_ || request_ || !messages_.empty(); };
  while (!changed_.wait_for(lock, std::chrono::milliseconds(200), is_ready)) {
    if (give_up()) return std::nullopt;
  }
  if (request_ || messages_.empty()) return std::nullopt;
  v1::ClientMessage message = std::move(messages_.front());
  messages_.pop_front();
  changed_.notify_all();
  return message;
}

bool SessionInbox::HasNewerVersion() {
  const std::lock_guard lock(mutex_);
  return request_.has_value();
}

bool SessionInbox::IsDrained() {
  const std::lock_guard lock(mutex_);
  return closed_ && !request_;
}

}  // namespace ingot
