#include "cache/blob.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "cache/guarded_mapping.h"

namespace ingot::cache {
namespace {

// Up to here a value is copied, which makes it immune to anything that happens to its file.
constexpr uint64_t kMostToCopy = 16 << 20;

using ContentStamp = std::tuple<int64_t, int64_t, int64_t>;

ContentStamp StampOf(const FileDescriptor& file) {
  struct stat status = {};
  fstat(file.get(), &status);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

// Makes a file with a fresh name in `folder`. On failure the descriptor is empty and errno is set.
std::pair<FileDescriptor, Path> CreateUniqueIn(const Path& folder) {
  std::string name = folder / "ingot-XXXXXX";
  FileDescriptor file(mkostemp(name.data(), O_CLOEXEC));
  Path path = file ? name : "";
  return {std::move(file), std::move(path)};
}

[[noreturn]] void FailOnScratch(int error) {
  FailOnFile("write a scratch file in", SystemTempFolder(), error);
}

}  // namespace

struct Blob::OpenFile {
  ContentStamp stamp;
  FileDescriptor descriptor;
  Path path;
  std::shared_ptr<std::atomic<bool>> faulted = std::make_shared<std::atomic<bool>>();
};

Blob::Blob(FileDescriptor file, Path path, uint64_t size) : size_(size) {
  const ContentStamp stamp = StampOf(file);
  file_ = std::make_shared<OpenFile>(OpenFile{stamp, std::move(file), std::move(path)});
}

Blob::Blob(std::vector<Blob> parts) : parts_(std::move(parts)) {
  for (const Blob& part : parts_) size_ += part.size();
}

void Blob::Read(uint64_t offset, uint64_t size, const Append& append) const {
  if (!parts_.empty()) {
    for (const Blob& part : parts_) {
      const uint64_t skipped = std::min(offset, part.size());
      const uint64_t count = std::min(size, part.size() - skipped);
      if (count > 0) part.Read(skipped, count, append);
      offset -= skipped;
      size -= count;
    }
  } else if (file_) {
    ReadPieces(file_->descriptor, file_->path, offset, size, append);
  } else if (offset < size_) {
    append(bytes_.view().substr(offset, size));
  }
}

ReadRange Blob::Reader() const {
  return [blob = *this](uint64_t offset, uint64_t size, const Append& append) {
    blob.Read(offset, size, append);
  };
}

Bytes Blob::Load() const {
  if (!file_ && parts_.empty()) return bytes_;
  if (file_ && size_ > kMostToCopy)
    return MapGuarded(file_->descriptor, file_->path, size_, file_->faulted);
  std::string data;
  data.reserve(size_);
  Read([&](std::string_view piece) { data += piece; });
  data.resize(size_);
  return Bytes(std::move(data));
}

FileDescriptor Blob::Reopen() const {
  return file_ ? OpenForReading(file_->descriptor.Alias()) : FileDescriptor();
}

bool Blob::IsIntact() const {
  if (!file_) return std::ranges::all_of(parts_, &Blob::IsIntact);
  return !*file_->faulted && StampOf(file_->descriptor) == file_->stamp;
}

BlobWriter::~BlobWriter() {
  if (!path_.empty()) unlink(path_.c_str());
}

void BlobWriter::Append(std::string_view data) {
  if (buffer_.size() + data.size() <= kMostInMemory) {
    buffer_ += data;
    return;
  }
  Flush();
  if (data.size() < kMostInMemory / 8) {
    buffer_ = data;
  } else {
    Write(data);
  }
}

void BlobWriter::Flush() {
  Write(buffer_);
  buffer_.clear();
}

void BlobWriter::Write(std::string_view data) {
  if (!file_) std::tie(file_, path_) = CreateUniqueIn(folder_);
  if (!file_) MoveToScratch();
  while (const int error = TryWriteAt(file_, file_size_, data)) {
    if (path_.empty()) FailOnScratch(error);
    MoveToScratch();
  }
  checksum_.Update(data);
  file_size_ += data.size();
}

void BlobWriter::MoveToScratch() {
  auto scratch = CreateUniqueIn(SystemTempFolder());
  if (!scratch.first) FailOnScratch(errno);
  unlink(scratch.second.c_str());
  uint64_t copied = 0;
  ReadPieces(file_, path_, 0, file_size_, [&](std::string_view piece) {
    if (const int error = TryWriteAt(scratch.first, copied, piece)) FailOnScratch(error);
    copied += piece.size();
  });
  if (!path_.empty()) unlink(std::exchange(path_, {}).c_str());
  file_ = std::move(scratch.first);
}

}  // namespace ingot::cache
