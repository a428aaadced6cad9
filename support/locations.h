#pragma once

// Where the client and the daemon keep things, and how they find each other.

#include <functional>
#include <optional>
#include <string>

#include "support/files.h"

namespace ingot {

// The variable's value, unless it is unset or empty.
std::optional<std::string> EnvironmentValue(const char* name);

// $INGOT_CACHE_DIR, if set.
std::optional<Path> NamedCacheDir();
// "ingot" in the XDG folder of each kind. Nothing if the user has no home.
std::optional<Path> UserCacheDir();
std::optional<Path> UserDataDir();
std::optional<Path> UserConfigDir();
// Where the daemon of a named cache folder keeps what is not disposable, unless it is told.
std::optional<Path> DataDirOfCache(const Path& cache_dir);

// Whether there is nothing at `path`, or only an empty folder.
bool IsVacant(const Path& path);
// The user may have a folder of a common name where Ingot wants one. This is `usual` if that is
// vacant or `is_ours` says so, and otherwise, from then on, "ingot-" and its name beside it.
Path OwnFolder(const Path& usual, const std::function<bool(const Path&)>& is_ours);

// "run" in a cache folder: where its daemon listens by default. Only its owner can enter it.
class RunFolder {
 public:
  // Makes the folder if needed. Throws if that fails, or if it is another user's.
  explicit RunFolder(const Path& cache_dir);
  static Path PathIn(const Path& cache_dir);

  const Path& path() const { return path_; }
  // A short path to the socket, valid in this process while this object lives. The real one may
  // exceed the 107 bytes that a socket's address holds.
  std::string SocketAlias() const;
  Path socket() const { return path_ / "socket"; }
  Path log() const { return path_ / "daemon.log"; }
  // Exists if the daemon is one that a client started, and holds its program's FileIdentity.
  Path build_stamp() const { return path_ / "build"; }
  // Held by the daemon for its life, and by a client while it starts one.
  Path daemon_lock() const { return path_ / "daemon.lock"; }
  Path start_lock() const { return path_ / "start.lock"; }

  // Whether the folder has been deleted since it was opened.
  bool IsGone() const;

 private:
  Path path_;
  FileDescriptor folder_;
};

// Takes an exclusive lock on the file, making it if needed; closing the result releases it.
// The result is empty if another process still holds the lock after `wait_ms`.
FileDescriptor LockFile(const Path& path, int wait_ms);

// Text that changes whenever the file at `path` is rewritten or replaced. Empty if there is none.
std::string FileIdentity(const Path& path);

}  // namespace ingot
