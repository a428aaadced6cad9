#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <string>

namespace grpc {
class ServerContext;
class Status;
}  // namespace grpc

namespace ingot {

// What a call needs to be allowed.
enum class Role { kCompile, kWorker, kAdmin };

struct Caller {
  // The namespace of what only this caller's team may see. "local" without credentials.
  std::string team = "local";
};

// Every call passes through here: it is identified, counted, and has its errors made a status.
// Thread-safe.
class Gate {
 public:
  grpc::Status Serve(grpc::ServerContext& context, Role role,
                     const std::function<void(const Caller&)>& handler);

  int active_calls() const;
  std::chrono::steady_clock::duration idle_time() const;

  // Turns away new calls from now on, unless more than `most_calls` are in progress.
  bool Close(int most_calls);
  // Calls that only wait, such as idle sessions, should end once this is true.
  bool is_closed() const { return closed_; }

 private:
  mutable std::mutex mutex_;
  int active_calls_ = 0;
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
  std::atomic<bool> closed_ = false;
};

}  // namespace ingot
