#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>

#include "ingot/v1/compiler.pb.h"
#include "support/mutex.h"

namespace ingot {

// A session's messages, on their way from the thread that reads the stream to the one that works.
// The reader runs ahead, which is how a newer version cancels work in progress. Only the newest
// request is kept, so versions that were overtaken while they waited are never started.
class SessionInbox {
 public:
  // For the reader. Waits while the worker is far behind on the current version's messages.
  void Push(v1::ClientMessage message);
  // For either thread: nothing more will pass.
  void Close();

  // For the worker: the request to work on next, or nothing if none comes in time.
  std::optional<v1::ClientMessage> NextRequest(std::chrono::milliseconds wait);
  // The next message of the current version; nothing if a newer one is waiting, at the end, or once
  // `give_up` is true. That is asked several times a second.
  std::optional<v1::ClientMessage> NextMessage(const std::function<bool()>& give_up);
  bool HasNewerVersion();
  bool IsDrained();

 private:
  absl::Mutex mutex_;
  std::optional<uint64_t> newest_version_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::ClientMessage> request_ ABSL_GUARDED_BY(mutex_);
  std::deque<v1::ClientMessage> messages_ ABSL_GUARDED_BY(mutex_);  // Of the newest version.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace ingot
