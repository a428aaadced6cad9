#include "support/log.h"

#include <atomic>
#include <cstdio>
#include <ctime>

namespace ingot {
namespace {

std::atomic<bool> logs_json = false;

std::string QuotedForLog(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string LogTime() {
  const std::time_t now = std::time(nullptr);
  std::tm parts = {};
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &parts));
  return stamp;
}

}  // namespace

void LogAsJson() { logs_json = true; }

void LogLine(Severity severity, std::string_view message, const LogFields& fields) {
  const bool json = logs_json;
  std::string line =
      json ? fmt::format(R"({{"time":"{}","level":"{}","message":{})", LogTime(),
                         SeverityName(severity), QuotedForLog(message))
           : fmt::format("{} {}: {}", LogTime(), SeverityName(severity), Printable(message));
  for (const auto& [name, value] : fields) {
    line += json ? fmt::format(",\"{}\":", name) : fmt::format(" {}=", name);
    const std::string* text = std::get_if<std::string>(&value);
    line += text != nullptr ? QuotedForLog(*text) : fmt::format("{:.6g}", std::get<double>(value));
  }
  line += json ? "}\n" : "\n";
  std::fputs(line.c_str(), stderr);
}

}  // namespace ingot
