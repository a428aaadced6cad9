#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <memory>
#include <system_error>

#include "support/diagnostic.h"

namespace ingot {
namespace {

constexpr size_t kCacheLine = 64;
constexpr uint64_t kDiskBlock = 4096;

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

// Calls `create` with fresh hidden names beside `path` until it succeeds, and returns that name.
Path CreateHiddenBeside(const Path& path, const std::function<bool(const Path&)>& create) {
  static std::atomic<uint64_t> count = 0;
  while (true) {
    Path name = path.parent_path() / fmt::format(".ingot-{}-{}.tmp", getpid(), count++);
    if (create(name)) return name;
    if (errno != EEXIST) FailOnFile("write", path, errno);
  }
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

Path FileDescriptor::Alias() const { return fmt::format("/proc/self/fd/{}", fd_); }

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

void ReadPieces(const FileDescriptor& file, const Path& path, uint64_t offset, uint64_t size,
                const Append& append) {
  const size_t capacity = std::min<uint64_t>(size, 256 << 10);
  const auto memory = std::make_unique_for_overwrite<char[]>(capacity + kCacheLine);
  // The kernel copies several times as fast if both sides are aligned alike.
  char* const buffer =
      memory.get() + (offset - reinterpret_cast<uintptr_t>(memory.get())) % kCacheLine;
  while (size > 0) {
    const size_t count = ReadAt(file, path, offset, buffer, std::min(size, capacity));
    if (count == 0) return;
    append({buffer, count});
    offset += count;
    size -= count;
  }
}

int TryWriteAt(const FileDescriptor& file, uint64_t offset, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = pwrite(file.get(), data.data(), data.size(), offset);
    if (count < 0 && errno != EINTR) return errno;
    if (count <= 0) continue;
    data.remove_prefix(count);
    offset += count;
  }
  return 0;
}

void CopyRange(const FileDescriptor& from, uint64_t from_offset, const FileDescriptor& to,
               const Path& path, uint64_t to_offset, uint64_t size) {
  auto source = static_cast<off_t>(from_offset), target = static_cast<off_t>(to_offset);
  const auto left = [&] { return to_offset + size - target; };
  // Blocks are shared only by a call that starts where one does.
  copy_file_range(from.get(), &source, to.get(), &target, std::min(size, -from_offset % kDiskBlock),
                  0);
  while (copy_file_range(from.get(), &source, to.get(), &target, left(), 0) > 0) continue;
  // The kernel refuses some pairs of files, such as those on two file systems.
  ReadPieces(from, path, source, left(), [&](std::string_view piece) {
    if (const int error = TryWriteAt(to, target, piece)) FailOnFile("write", path, error);
    target += std::ssize(piece);
  });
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
  return MapFile(file, path, status.st_size);
}

Bytes MapFile(const FileDescriptor& file, const Path& path, size_t size) {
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
  MakeDirectories(path_.parent_path());
  const Path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  file_ = FileDescriptor(open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666));
  if (file_ && access(file_.Alias().c_str(), F_OK) == 0) return;
  file_ = {};
  staging_ = CreateHiddenBeside(path_, [&](const Path& name) {
    file_ = FileDescriptor(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    return static_cast<bool>(file_);
  });
}

AtomicFile::~AtomicFile() {
  if (!staging_.empty()) unlink(staging_.c_str());
}

void AtomicFile::Append(std::string_view data) {
  WriteAt(size_, data);
  size_ += data.size();
}

void AtomicFile::WriteAt(uint64_t offset, std::string_view data) const {
  if (const int error = TryWriteAt(file_, offset, data)) FailOnFile("write", path_, error);
}

// A write will report any failure that matters.
void AtomicFile::Reserve(uint64_t size) const {
  fallocate(file_.get(), 0, 0, static_cast<off_t>(size));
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
  if (staging_.empty()) {
    staging_ = CreateHiddenBeside(path_, [&](const Path& name) {
      return linkat(AT_FDCWD, file_.Alias().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) ==
             0;
    });
  }
  if (rename(staging_.c_str(), path_.c_str()) != 0) FailOnFile("write", path_, errno);
  staging_.clear();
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

Path SystemTempFolder() {
  const char* folder = std::getenv("TMPDIR");
  // A private daemon outlives the build sandbox whose folder it inherited.
  std::error_code ignored;
  return folder != nullptr && std::filesystem::is_directory(folder, ignored) ? folder : "/tmp";
}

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
