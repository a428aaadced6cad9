#include "daemon/service/gate.h"

#include <grpcpp/support/status.h>

#include "support/log.h"
#include "wire/convert.h"

namespace ingot {

grpc::Status Gate::Serve(grpc::ServerContext& /*context*/, Role /*role*/,
                         const std::function<void(const Caller&)>& handler) {
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return {grpc::UNAVAILABLE, "the daemon is stopping"};
    ++active_calls_;
  }
  grpc::Status status;
  try {
    handler(Caller{});
  } catch (const std::exception&) {
    const Error error = wire::CurrentError();
    if (error.diagnostic().code == code::kInternal) Log(Severity::kError, "{}", error.what());
    status = wire::StatusOf(error);
  }
  const std::lock_guard lock(mutex_);
  --active_calls_;
  last_call_ = std::chrono::steady_clock::now();
  return status;
}

int Gate::active_calls() const {
  const std::lock_guard lock(mutex_);
  return active_calls_;
}

std::chrono::steady_clock::duration Gate::idle_time() const {
  const std::lock_guard lock(mutex_);
  if (active_calls_ > 0) return {};
  return std::chrono::steady_clock::now() - last_call_;
}

bool Gate::Close(int most_calls) {
  const std::lock_guard lock(mutex_);
  if (active_calls_ <= most_calls) closed_ = true;
  return closed_;
}

}  // namespace ingot
