#pragma once

// Reading and writing files. Every failure is an Error whose message names the path and the cause:
// `missing-file` for a file that is not there, `io-error` for the rest.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "support/bytes.h"
#include "support/file_sink.h"

namespace ingot {

using Path = std::filesystem::path;

// Throws "cannot ACTION 'PATH': CAUSE" for the errno value `error`.
[[noreturn]] void FailOnFile(std::string_view action, const Path& path, int error);

// Owns a file descriptor.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  // A path to the open file, for this process alone, even if the file has no name.
  Path Alias() const;
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

FileDescriptor OpenForReading(const Path& path);

// Reads up to `size` bytes at `offset`; fewer only at the end of the file. `path` is for errors.
size_t ReadAt(const FileDescriptor& file, const Path& path, uint64_t offset, char* data,
              size_t size);

// Passes a range of a file to `append` in pieces that fit the CPU's cache, stopping at its end.
void ReadPieces(const FileDescriptor& file, const Path& path, uint64_t offset, uint64_t size,
                const Append& append);

// Writes all of `data` at `offset`. Returns the errno value, or 0.
[[nodiscard]] int TryWriteAt(const FileDescriptor& file, uint64_t offset, std::string_view data);

// Copies a range that is not empty, or shares its blocks where the file system can. If `from` is
// shorter, that throws or copies zeros. `path` is that of `to`, for errors.
void CopyRange(const FileDescriptor& from, uint64_t from_offset, const FileDescriptor& to,
               const Path& path, uint64_t to_offset, uint64_t size);

// The whole of a file, or of a pipe.
std::string ReadFile(const Path& path);

// Maps a file. Only for files that nothing will shorten meanwhile: that would raise SIGBUS.
Bytes MapFile(const Path& path);
Bytes MapFile(const FileDescriptor& file, const Path& path, size_t size);

// Makes the folder and its parents, if they are missing.
void MakeDirectories(const Path& path);

// A file that appears at its path whole or not at all. Until `Commit` it has no name, so even a
// killed program leaves nothing behind; on file systems without O_TMPFILE it has a hidden one.
class AtomicFile {
 public:
  // Makes the folder of `path` if needed. If `path` is a symbolic link, its target is replaced.
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Append(std::string_view data);
  // In place of Append. Any number of threads may write at once.
  void WriteAt(uint64_t offset, std::string_view data) const;
  // Gives the file its size and blocks at once, which makes writing and replacing it quicker.
  void Reserve(uint64_t size) const;

  // For reading back what was written. Stays open after `Commit`.
  const FileDescriptor& descriptor() const { return file_; }
  // Renames the file into place. A file that it replaces passes on its permissions.
  void Commit();

 private:
  Path path_;
  Path staging_;  // The hidden name, while there is one.
  FileDescriptor file_;
  uint64_t size_ = 0;
};

// Replaces `path` atomically, making its folder if needed.
void WriteFile(const Path& path, std::string_view data);

// As WriteFile, but leaves a file with these bytes untouched. Returns whether it wrote.
bool WriteFileIfChanged(const Path& path, std::string_view data);

// Whether `name` is a relative path with no empty, "." or ".." part, and no NUL or backslash: one
// that cannot leave the folder that it is joined to.
bool IsPlainRelativePath(std::string_view name);

// $TMPDIR, or else /tmp.
Path SystemTempFolder();

// A new folder that only its owner can enter, removed with its contents on destruction.
class TempDir {
 public:
  TempDir() : TempDir(SystemTempFolder()) {}
  explicit TempDir(const Path& parent);
  TempDir(TempDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TempDir& operator=(TempDir other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~TempDir();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

// The file of the running program.
Path ExecutablePath();

}  // namespace ingot
