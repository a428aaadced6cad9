#include "client/cli/file_watcher.h"

#include <algorithm>
#include <string>

#include "client/cli/file_memory.h"
#include "support/locations.h"

namespace ingot::cli {
namespace {

std::string IdentityOfAll(const std::set<Path>& paths) {
  std::string identity;
  for (const Path& path : paths) identity += FileIdentity(path) + " ";
  return identity;
}

}  // namespace

void AwaitQuiet(const std::set<Path>& paths,
                const std::function<void(std::chrono::milliseconds)>& pause) {
  using Clock = std::chrono::steady_clock;
  // Longer than a tick of the file system's clock, so that any later write changes the times.
  constexpr auto kQuietTime = std::chrono::milliseconds(25);
  constexpr auto kMostOpenTime = std::chrono::seconds(30);

  std::string identity = IdentityOfAll(paths);
  Clock::time_point last_change = Clock::now();
  while (true) {
    pause(kQuietTime);
    const bool is_open = std::any_of(paths.begin(), paths.end(), IsOpenForWriting);
    if (std::string now = IdentityOfAll(paths); now != identity) {
      identity = std::move(now);
      last_change = Clock::now();
    } else if (Clock::now() - last_change >= (is_open ? kMostOpenTime : kQuietTime)) {
      return;
    }
  }
}

}  // namespace ingot::cli
