#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "support/diagnostic.h"

namespace ingot {

// Writes one time-stamped line to standard error, for a long-running program's operator.
void LogLine(Severity severity, std::string_view message);

template <typename... Args>
void Log(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  LogLine(severity, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ingot
