#pragma once

// Reading and writing files. Every failure is an Error whose message names the path and the cause:
// `missing-file` for a file that is not there, `io-error` for the rest.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "support/bytes.h"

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

 private:
  int fd_ = -1;
};

FileDescriptor OpenForReading(const Path& path);

// Reads up to `size` bytes at `offset`; fewer only at the end of the file. `path` is for errors.
size_t ReadAt(const FileDescriptor& file, const Path& path, uint64_t offset, char* data,
              size_t size);

// The whole of a file, or of a pipe.
std::string ReadFile(const Path& path);

// Maps a file. Only for files that nothing will shorten meanwhile: that would raise SIGBUS.
Bytes MapFile(const Path& path);

// Makes the folder and its parents, if they are missing.
void MakeDirectories(const Path& path);

// A file that appears at its path whole or not at all. It is written under a hidden name in the
// same folder, and is removed if it is destroyed before `Commit`.
class AtomicFile {
 public:
  // Makes the folder of `path` if needed. If `path` is a symbolic link, its target is replaced.
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Append(std::string_view data);
  void WriteAt(uint64_t offset, std::string_view data);
  // Where the bytes are until `Commit`.
  const Path& staging_path() const { return staging_; }
  // Renames the file into place. A file that it replaces passes on its permissions.
  void Commit();

 private:
  Path path_;
  Path staging_;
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

// A new folder that only its owner can enter, removed with its contents on destruction.
class TempDir {
 public:
  // In $TMPDIR, or else /tmp.
  TempDir();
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
