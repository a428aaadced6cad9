#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/access/tokens.h"
#include "daemon/monitor/metrics.h"
#include "support/mutex.h"

namespace grpc {
class ServerBuilder;
class ServerContext;
class Status;
}  // namespace grpc

namespace ingot {

// Every call passes through here: its caller is identified and held to the role that
// daemon/access/roles.cc gives the method; it is counted and logged; its errors become a status.
// Thread-safe.
class Gate {
 public:
  struct Settings {
    int calls = 0;  // The most in progress, and the most of one team.
    int team_calls = 0;
    bool log_failures = false;
    // Set if only the daemon's own user may call. Gives the addresses on which it listens.
    std::function<std::vector<std::string>()> owners_addresses;
  };
  using Handler = std::function<void(const Caller&)>;

  Gate(Settings settings, Tokens& tokens, Metrics& metrics)
      : settings_(std::move(settings)), tokens_(tokens), metrics_(metrics) {}

  // Lets gates know which method each of this server's calls is for.
  static void Install(grpc::ServerBuilder& builder);

  // For a synchronous handler, on the thread that gRPC called it on.
  grpc::Status Serve(grpc::ServerContext& context, const Handler& handler);

  // Cancels calls whose token no longer allows them, since a stream can last for days.
  void CancelRevoked();

  int active_calls() const;
  std::chrono::steady_clock::duration idle_time() const;

  // Turns away new calls from now on, unless more than `most_calls` are in progress.
  bool Close(int most_calls);
  // Calls that only wait, such as idle sessions, should end once this is true.
  bool is_closed() const { return closed_; }

 private:
  struct Call {
    grpc::ServerContext& context;
    std::string_view method;
    std::string token;
    Verdict verdict;
  };

  bool IsStranger(const grpc::ServerContext& context) const;
  grpc::Status Run(const Call& call, const Handler& handler);
  // Throws unless there is room for the call.
  std::list<const Call*>::iterator Enter(const Call& call);
  void Record(const Call& call, const grpc::Status& status, double seconds);

  const Settings settings_;
  Tokens& tokens_;
  Metrics& metrics_;

  mutable absl::Mutex mutex_;
  std::list<const Call*> active_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int> team_calls_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point last_call_ ABSL_GUARDED_BY(mutex_) =
      std::chrono::steady_clock::now();
  std::atomic<bool> closed_ = false;
};

}  // namespace ingot
