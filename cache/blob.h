#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/bytes.h"
#include "support/chunker.h"
#include "support/file_sink.h"
#include "support/files.h"

namespace ingot::cache {

// An immutable value of any size, in memory or in an open file. It stays readable when its entry
// is evicted, so holding one is all the pinning that a request needs. Copies share the value.
class Blob {
 public:
  Blob() = default;
  explicit Blob(Bytes bytes) : size_(bytes.size()), bytes_(std::move(bytes)) {}
  // `path` is for errors.
  Blob(FileDescriptor file, Path path, uint64_t size);
  // One after the other.
  explicit Blob(std::vector<Blob> parts);

  uint64_t size() const { return size_; }

  // Streams a range, with little memory. Passes fewer bytes if the file has been cut.
  void Read(uint64_t offset, uint64_t size, const Append& append) const;
  void Read(const Append& append) const { Read(0, size_, append); }
  ReadRange Reader() const;

  // The whole value: a copy, or a mapping if it is large.
  Bytes Load() const;

  // The value's file, which the result cannot write; empty unless the value is one file.
  FileDescriptor Reopen() const;

  // False if something has written to the file since it was opened. Ask after using the value.
  bool IsIntact() const;

 private:
  struct OpenFile;

  uint64_t size_ = 0;
  Bytes bytes_;
  std::shared_ptr<const OpenFile> file_;
  std::vector<Blob> parts_;
};

// Collects a value of unknown size for Store::Put: in memory while it is small, then in a file in
// the store, or in the system's temporary folder once the store's disk is full.
class BlobWriter {
 public:
  // Values above this are files: RocksDB is slow to give back the space of large ones.
  static constexpr uint64_t kMostInMemory = 256 << 10;

  explicit BlobWriter(Path folder) : folder_(std::move(folder)) {}
  BlobWriter(const BlobWriter&) = delete;
  BlobWriter& operator=(const BlobWriter&) = delete;
  ~BlobWriter();

  // Throws if neither disk has room.
  void Append(std::string_view data);

 private:
  friend class Store;

  void Flush();
  void Write(std::string_view data);
  void MoveToScratch();

  Path folder_;
  std::string buffer_;  // What follows the file's bytes.
  FileDescriptor file_;
  Path path_;  // The file's name, while it is in the store's folder.
  uint64_t file_size_ = 0;
  Fingerprinter checksum_;  // Of the file's bytes.
};

}  // namespace ingot::cache
