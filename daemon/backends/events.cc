#include "daemon/backends/events.h"

#include <nlohmann/json.hpp>

namespace ingot {
namespace {

// They end up in messages, which are limited to 1 MiB.
constexpr size_t kMostEventBytes = 256 << 10;
constexpr int kDeepestEvent = 32;

Diagnostic DiagnosticFromEvent(const nlohmann::ordered_json& event) {
  const std::string severity = event.value("severity", "error");
  // Other codes steer the service: a back end must not pass for a cancellation or an overload.
  const std::string kind = event.value("code", "");
  const bool known = kind == code::kInvalidModel || kind == code::kInvalidOption ||
                     kind == code::kUnsupportedOperator || kind == code::kDoesNotFit;
  return {.severity = severity == "note"      ? Severity::kNote
                      : severity == "warning" ? Severity::kWarning
                                              : Severity::kError,
          .code = known                 ? kind
                  : severity == "error" ? code::kToolFailed
                                        : "backend",
          .node = event.value("node", ""),
          .message = event.at("message"),
          .hint = event.value("hint", "")};
}

}  // namespace

void BackendEvents::Add(std::string_view bytes) {
  bytes_ += bytes.size();
  if (bytes_ > kMostEventBytes) {
    Fail(code::kToolFailed, "it sent more than {} bytes of events", kMostEventBytes);
  }
  pending_ += bytes;
  for (size_t end = pending_.find('\n'); end != std::string::npos; end = pending_.find('\n')) {
    if (end > 0) Parse(std::string_view(pending_).substr(0, end));
    pending_.erase(0, end + 1);
  }
}

void BackendEvents::Parse(std::string_view line) {
  using Json = nlohmann::ordered_json;
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepestEvent)
      Fail(code::kToolFailed, "it sent an event nested more than {} deep", kDeepestEvent);
    return true;
  };
  try {
    const Json event = Json::parse(line, limit_depth);
    progress_ = event.value("progress", progress_);
    if (event.contains("diagnostic"))
      result_.diagnostics.push_back(DiagnosticFromEvent(event["diagnostic"]));
    if (event.contains("report")) result_.report = event["report"].dump();
  } catch (const Json::exception&) {
    Fail(code::kToolFailed, "it sent a line that is not an event: {}",
         Printable(line.substr(0, 80)));
  }
}

}  // namespace ingot
