#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "support/diagnostic.h"

namespace ingot {
namespace {

// Follows symbolic links, to a target that need not exist.
Path FinalTargetOf(Path path) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code error;
    const Path target = std::filesystem::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / target;
  }
  FailOnFile("write", path, ELOOP);
}

Path SystemTempFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

void FailOnFile(std::string_view action, const Path& path, int error) {
  const bool missing = error == ENOENT && action == "read";
  const bool full = error == ENOSPC || error == EDQUOT;
  throw Error(Diagnostic{.code = missing ? code::kMissingFile : code::kIoError,
                         .message = fmt::format("cannot {} '{}': {}", action, path.string(),
                                                std::generic_category().message(error)),
                         .hint = full ? "free some space on that disk" : ""});
}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

FileDescriptor OpenForReading(const Path& path) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) FailOnFile("read", path, errno);
  return file;
}

size_t ReadAt(const FileDescriptor& file, const Path& path, uint64_t offset, char* data,
              size_t size) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = pread(file.get(), data + done, size - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) FailOnFile("read", path, errno);
    if (count > 0) done += count;
  }
  return done;
}

std::string ReadFile(const Path& path) {
  const FileDescriptor file = OpenForReading(path);
  struct stat status = {};
  fstat(file.get(), &status);
  // One byte to spare, so that the read which finds the end needs no growth.
  std::string data(std::max<size_t>(status.st_size + 1, 4096), '\0');
  size_t size = 0;
  while (true) {
    if (size == data.size()) data.resize(2 * size);
    const ssize_t count = read(file.get(), data.data() + size, data.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) FailOnFile("read", path, errno);
    if (count > 0) size += count;
  }
  data.resize(size);
  return data;
}

Bytes MapFile(const Path& path) {
  const FileDescriptor file = OpenForReading(path);
  struct stat status = {};
  if (fstat(file.get(), &status) != 0) FailOnFile("read", path, errno);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return Bytes(ReadFile(path));
  const size_t size = status.st_size;
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) FailOnFile("map", path, errno);
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); })};
}

void MakeDirectories(const Path& path) {
  if (path.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) FailOnFile("make the folder", path, error.value());
}

AtomicFile::AtomicFile(const Path& path) : path_(FinalTargetOf(path)) {
  static std::atomic<uint64_t> count = 0;
  MakeDirectories(path_.parent_path());
  do {
    staging_ = path_.parent_path() / fmt::format(".ingot-{}-{}.tmp", getpid(), count++);
    const int fd = open(staging_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno != EEXIST) FailOnFile("write", path_, errno);
    file_ = FileDescriptor(fd);
  } while (!file_);
}

AtomicFile::~AtomicFile() {
  if (file_) unlink(staging_.c_str());
}

void AtomicFile::Append(std::string_view data) { WriteAt(size_, data); }

void AtomicFile::WriteAt(uint64_t offset, std::string_view data) {
  size_ = std::max<uint64_t>(size_, offset + data.size());
  while (!data.empty()) {
    const ssize_t count = pwrite(file_.get(), data.data(), data.size(), offset);
    if (count < 0 && errno != EINTR) FailOnFile("write", path_, errno);
    if (count <= 0) continue;
    data.remove_prefix(count);
    offset += count;
  }
}

void AtomicFile::Commit() {
  struct stat old = {};
  if (stat(path_.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode)) FailOnFile("write", path_, EISDIR);
    // A rename would put a plain file in the place of /dev/null.
    if (!S_ISREG(old.st_mode)) {
      Fail(code::kIoError, "cannot write '{}': it is not a regular file", path_.string());
    }
    fchmod(file_.get(), old.st_mode & 0777);
  }
  if (rename(staging_.c_str(), path_.c_str()) != 0) FailOnFile("write", path_, errno);
  file_ = {};
}

void WriteFile(const Path& path, std::string_view data) {
  AtomicFile file(path);
  file.Append(data);
  file.Commit();
}

bool WriteFileIfChanged(const Path& path, std::string_view data) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) == data.size() && ReadFile(path) == data) {
    return false;
  }
  WriteFile(path, data);
  return true;
}

bool IsPlainRelativePath(std::string_view name) {
  if (name.find_first_of(std::string_view("\0\\", 2)) != std::string_view::npos) return false;
  while (true) {
    const size_t slash = name.find('/');
    const std::string_view part = name.substr(0, slash);
    if (part.empty() || part == "." || part == "..") return false;
    if (slash == std::string_view::npos) return true;
    name.remove_prefix(slash + 1);
  }
}

TempDir::TempDir() : TempDir(SystemTempFolder()) {}

TempDir::TempDir(const Path& parent) {
  std::string name = std::filesystem::absolute(parent) / "ingot-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) FailOnFile("make a folder in", parent, errno);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

Path ExecutablePath() {
  std::error_code error;
  Path path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) FailOnFile("resolve", "/proc/self/exe", error.value());
  return path;
}

}  // namespace ingot
