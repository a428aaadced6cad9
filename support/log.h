#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "support/diagnostic.h"

namespace ingot {

using LogFields = std::vector<std::pair<std::string_view, std::variant<std::string, double>>>;

// Writes one time-stamped line to standard error, for a long-running program's operator.
void LogLine(Severity severity, std::string_view message, const LogFields& fields = {});

// From now on each line is a JSON object, with "time", "level", "message" and the fields.
void LogAsJson();

template <typename... Args>
void Log(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  LogLine(severity, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ingot
