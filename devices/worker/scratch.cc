#include "devices/worker/scratch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "support/locations.h"

namespace ingot {
namespace {

constexpr char kWorkerLockName[] = "worker.lock";

void RemoveDeadWorkersFolders(const Path& parent) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(parent, error)) {
    struct stat status = {};
    const Path& folder = entry.path();
    if (folder.filename().native().starts_with("ingot-") && lstat(folder.c_str(), &status) == 0 &&
        S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        exists(folder / kWorkerLockName, error) && LockFile(folder / kWorkerLockName, 0)) {
      remove_all(folder, error);
    }
  }
}

}  // namespace

WorkerScratch::WorkerScratch() {
  // It has its name only once it is held, so that no other worker takes this one for dead.
  lock_ = LockFile(folder_ / "lock", 0);
  std::filesystem::rename(folder_ / "lock", folder_ / kWorkerLockName);
  RemoveDeadWorkersFolders(parent_);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) FailOnFile("open", "a pipe", errno);
  const FileDescriptor input(ends[0]);
  lifeline_ = FileDescriptor(ends[1]);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  // A compiler that is dying with the worker may write one more file.
  const char* argv[] = {"/bin/sh", "-c", R"(read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; })",
                        folder_.path().c_str(), nullptr};
  const int error =
      posix_spawn(nullptr, argv[0], &files, &attributes, const_cast<char**>(argv), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) FailOnFile("start", argv[0], error);
  setenv("TMPDIR", folder_.path().c_str(), /*replace=*/1);
}

}  // namespace ingot
