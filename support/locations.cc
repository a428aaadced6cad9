#include "support/locations.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "support/diagnostic.h"
#include "support/digest.h"

namespace ingot {
namespace {

std::optional<Path> XdgFolder(const char* variable, const char* under_home) {
  // The XDG specification says to ignore a relative path.
  if (const auto folder = EnvironmentValue(variable); folder && folder->starts_with('/')) {
    return Path(*folder) / "ingot";
  }
  if (const auto home = EnvironmentValue("HOME")) return Path(*home) / under_home / "ingot";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<Path> NamedCacheDir() {
  const auto folder = EnvironmentValue("INGOT_CACHE_DIR");
  if (!folder) return std::nullopt;
  return std::filesystem::absolute(*folder);
}

std::optional<Path> UserCacheDir() { return XdgFolder("XDG_CACHE_HOME", ".cache"); }
std::optional<Path> UserDataDir() { return XdgFolder("XDG_DATA_HOME", ".local/share"); }
std::optional<Path> UserConfigDir() { return XdgFolder("XDG_CONFIG_HOME", ".config"); }

std::optional<Path> DataDirOfCache(const Path& cache_dir) {
  const std::optional<Path> data = UserDataDir();
  if (!data) return std::nullopt;
  std::error_code error;
  Path folder = weakly_canonical(absolute(cache_dir), error);
  if (error) folder = absolute(cache_dir).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  return *data / "caches" / Digest::Of(folder.native()).Hex().substr(0, 16);
}

bool IsVacant(const Path& path) {
  std::error_code error;
  return !exists(symlink_status(path, error)) ||
         (is_directory(path, error) && is_empty(path, error));
}

Path OwnFolder(const Path& usual, const std::function<bool(const Path&)>& is_ours) {
  const Path other = usual.parent_path() / ("ingot-" + usual.filename().string());
  return IsVacant(other) && (IsVacant(usual) || is_ours(usual)) ? usual : other;
}

Path RunFolder::PathIn(const Path& cache_dir) {
  return OwnFolder(cache_dir / "run", [](const Path& folder) {
    // One of the locks is the first file to be made there. Another user's folder is an error later.
    return access(folder.c_str(), R_OK) != 0 || !IsVacant(folder / "start.lock") ||
           !IsVacant(folder / "daemon.lock");
  });
}

RunFolder::RunFolder(const Path& cache_dir) : path_(PathIn(cache_dir)) {
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) {
    MakeDirectories(cache_dir);
    if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) {
      FailOnFile("make the folder", path_, errno);
    }
  }
  folder_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status = {};
  if (!folder_ || fstat(folder_.get(), &status) != 0) FailOnFile("open", path_, errno);
  if (status.st_uid != geteuid()) {
    Fail(code::kIoError, "'{}' belongs to another user", path_.string());
  }
  if ((status.st_mode & 077) != 0 && fchmod(folder_.get(), 0700) != 0) {
    FailOnFile("restrict", path_, errno);
  }
}

std::string RunFolder::SocketAlias() const { return folder_.Alias() / "socket"; }

bool RunFolder::IsGone() const {
  struct stat opened = {};
  struct stat named = {};
  return fstat(folder_.get(), &opened) != 0 || stat(path_.c_str(), &named) != 0 ||
         opened.st_ino != named.st_ino || opened.st_dev != named.st_dev;
}

FileDescriptor LockFile(const Path& path, int wait_ms) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) FailOnFile("lock", path, errno);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(wait_ms);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) FailOnFile("lock", path, errno);
    if (std::chrono::steady_clock::now() >= deadline) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return file;
}

std::string FileIdentity(const Path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{}:{}:{}:{}.{}:{}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

}  // namespace ingot
