#include "support/log.h"

#include <cstdio>
#include <ctime>

namespace ingot {

void LogLine(Severity severity, std::string_view message) {
  const std::time_t now = std::time(nullptr);
  std::tm fields = {};
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &fields));
  std::fputs(fmt::format("{} {}: {}\n", stamp, SeverityName(severity), Printable(message)).c_str(),
             stderr);
}

}  // namespace ingot
