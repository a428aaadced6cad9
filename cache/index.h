#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"
#include "support/mutex.h"

namespace rocksdb {
class DB;
class Status;
}  // namespace rocksdb

namespace ingot::cache {

// A disposable RocksDB that never fails its caller. When it is corrupt it starts again empty. When
// its disk is full it goes on reading, drops writes, and tries again later. Thread-safe.
class Index {
 public:
  struct Change {
    std::string key;
    std::optional<std::string> value;  // Nothing removes the key.
  };

  // `buffer_bytes` bounds the write-ahead log. `on_emptied` is called whenever a damaged database
  // is thrown away, perhaps from this constructor; it must not use the index.
  Index(Path folder, int64_t buffer_bytes, std::function<void()> on_emptied);
  ~Index();
  // Removes the database's files from `folder`, and no others.
  static void Destroy(const Path& folder);

  std::optional<std::string> Get(std::string_view key);
  // Makes all of the changes or none, and says which.
  bool Write(const std::vector<Change>& changes);
  // Visits the keys that start with `prefix`, without it. `visit` must not use the index.
  void Scan(std::string_view prefix,
            const std::function<void(std::string_view key, std::string_view value)>& visit);
  // Gives the space of removed keys back to the file system.
  void Compact();

 private:
  bool Run(const std::function<rocksdb::Status(rocksdb::DB&)>& operation);
  void Reopen(bool damaged) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Path folder_;
  const int64_t buffer_bytes_;
  const std::function<void()> on_emptied_;

  absl::Mutex mutex_;  // Exclusive only to reopen.
  std::unique_ptr<rocksdb::DB> db_
      ABSL_GUARDED_BY(mutex_);  // Read-only or null while the disk refuses writes.
  uint64_t generation_ ABSL_GUARDED_BY(mutex_) = 0;
  std::chrono::steady_clock::time_point next_reopen_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::cache
