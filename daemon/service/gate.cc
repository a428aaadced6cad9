#include "daemon/service/gate.h"

#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <absl/strings/str_replace.h>
#include "daemon/access/local_peer.h"
#include "support/log.h"
#include "wire/convert.h"

namespace ingot {
namespace {

constexpr Metric kCallsTotal{"ingot_calls_total", "Finished gRPC calls, by method and status."};

constexpr std::string_view kStatusNames[] = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

// gRPC tells a call's method only to interceptors. Their factory runs on the thread that then runs
// the handler, so it leaves a note, and need not intercept anything.
class MethodNote final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    last_context = call->server_context();
    last_method = call->method();
    return nullptr;
  }

  // Empty, which no role allows, if the note is not this call's.
  static std::string_view MethodOf(const grpc::ServerContext& context) {
    return last_context == &context && last_method != nullptr ? last_method : "";
  }

 private:
  static inline thread_local const grpc::ServerContextBase* last_context = nullptr;
  static inline thread_local const char* last_method = nullptr;
};

std::string TokenOfCall(const grpc::ServerContext& context) {
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return "";
  return TokenInHeader({found->second.data(), found->second.size()});
}

grpc::Status DenialOf(const Verdict& verdict) {
  grpc::Status status = wire::StatusOf(Error(Diagnostic{
      .code = wire::kAccessDenied,
      .message = verdict.reason,
      .hint = "ask the daemon's operator for a token, and put it in INGOT_TOKEN or --token-file"}));
  if (verdict.kind == Verdict::kForbidden) return status;
  return {grpc::UNAUTHENTICATED, status.error_message(), status.error_details()};
}

}  // namespace

void Gate::Install(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<MethodNote>());
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

grpc::Status Gate::Serve(grpc::ServerContext& context, const Handler& handler) {
  const auto start = std::chrono::steady_clock::now();
  Call call{context, MethodNote::MethodOf(context), TokenOfCall(context)};
  call.verdict = tokens_.Judge(call.token, RoleForMethod(call.method));
  if (IsStranger(context)) call.verdict = {.reason = kOwnersOnly};
  grpc::Status status =
      call.verdict.kind == Verdict::kAllowed ? Run(call, handler) : DenialOf(call.verdict);
  Record(call, status,
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return status;
}

bool Gate::IsStranger(const grpc::ServerContext& context) const {
  if (!settings_.owners_addresses) return false;
  // Such as "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
  const std::string peer = absl::StrReplaceAll(context.peer(), {{"%5B", "["}, {"%5D", "]"}});
  if (peer.starts_with("unix:")) return false;  // The socket's mode has seen to that.
  return !IsOwnersConnection(peer.substr(peer.find(':') + 1), settings_.owners_addresses());
}

std::list<const Gate::Call*>::iterator Gate::Enter(const Call& call) {
  const std::string& team = call.verdict.caller.team;
  const Lock lock(mutex_);
  if (closed_) Fail(code::kUnavailable, "the daemon is stopping");
  // An operator must get through to a daemon that is full.
  if (RoleForMethod(call.method) != Role::kAdmin) {
    if (team_calls_[team] >= settings_.team_calls) {
      Fail(wire::kOverloaded, "the team '{}' already has {} calls in progress", team,
           team_calls_[team]);
    }
    if (active_.size() >= settings_.calls) {
      Fail(wire::kOverloaded, "the daemon already has {} calls in progress", active_.size());
    }
  }
  ++team_calls_[team];
  return active_.insert(active_.end(), &call);
}

grpc::Status Gate::Run(const Call& call, const Handler& handler) {
  std::optional<std::list<const Call*>::iterator> place;
  grpc::Status status;
  try {
    place = Enter(call);
    handler(call.verdict.caller);
  } catch (const std::exception&) {
    const Error error = wire::CurrentError();
    if (error.diagnostic().code == code::kInternal) Log(Severity::kError, "{}", error.what());
    status = wire::StatusOf(error);
  }
  if (!place) return status;
  const Lock lock(mutex_);
  active_.erase(*place);
  --team_calls_[call.verdict.caller.team];
  last_call_ = std::chrono::steady_clock::now();
  return status;
}

void Gate::Record(const Call& call, const grpc::Status& status, double seconds) {
  const std::string outcome(kStatusNames[status.error_code()]);
  metrics_.AddToCounter(kCallsTotal, {{"method", std::string(call.method)}, {"status", outcome}});
  if (status.ok() || !settings_.log_failures) return;
  LogFields fields = {{"method", std::string(call.method)},
                      {"status", outcome},
                      {"code", wire::ErrorOf(status).diagnostic().code},
                      {"peer", call.context.peer()},
                      {"seconds", seconds}};
  if (call.verdict.kind != Verdict::kUnknownCaller) {
    fields.emplace_back("team", call.verdict.caller.team);
  }
  LogLine(Severity::kWarning, "call failed", fields);
}

void Gate::CancelRevoked() {
  const Lock lock(mutex_);
  for (const Call* call : active_) {
    const Verdict now = tokens_.Judge(call->token, RoleForMethod(call->method));
    if (now.kind != Verdict::kAllowed || now.caller.team != call->verdict.caller.team) {
      call->context.TryCancel();
    }
  }
}

int Gate::active_calls() const {
  const Lock lock(mutex_);
  return static_cast<int>(active_.size());
}

std::chrono::steady_clock::duration Gate::idle_time() const {
  const Lock lock(mutex_);
  if (!active_.empty()) return {};
  return std::chrono::steady_clock::now() - last_call_;
}

bool Gate::Close(int most_calls) {
  const Lock lock(mutex_);
  if (static_cast<int>(active_.size()) <= most_calls) closed_ = true;
  return closed_;
}

}  // namespace ingot
