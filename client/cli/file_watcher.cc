#include "client/cli/file_watcher.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string>

#include "support/locations.h"

namespace ingot::cli {
namespace {

// The kernel refuses a read lease on a file that is open for writing. Where leases are not to be
// had (another user's file, NFS) the answer is no, and only the files' times tell.
bool IsOpenForWriting(const Path& path) {
  std::signal(SIGIO, SIG_IGN);  // Sent if a writer comes in the instant that we hold the lease.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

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
