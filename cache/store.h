#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/blob.h"
#include "cache/index.h"
#include "cache/key.h"
#include "cache/key_locks.h"
#include "cache/second_tier.h"
#include "support/mutex.h"

namespace ingot::cache {

struct Stats {
  struct Kind {
    int64_t entries = 0;
    int64_t bytes = 0;
    int64_t hits = 0;
    int64_t misses = 0;
  };
  std::map<std::string, Kind> kinds;
  int64_t limit_bytes = 0;
  int64_t evicted = 0;
  int64_t damaged = 0;
  int64_t failed_writes = 0;
};

struct Sweep {
  int64_t kept_entries = 0;
  int64_t kept_bytes = 0;
  int64_t removed_entries = 0;
  int64_t removed_bytes = 0;
};

// Values by key, on disk, within a size limit: what was unused for longest is evicted, but half of
// the room is shared equally among the keys' owners, so that none can push out all of another's.
//
// Thread-safe; one process at a time may open a folder. Losing entries costs time and nothing
// else: a damaged entry is a miss, and a write that finds the disk full is dropped.
class Store {
 public:
  static constexpr int kFormat = 2;

  // Throws, leaving the folder untouched, if a newer format is stored there. `second_tier`, if
  // there is one, must outlive the store.
  Store(Path folder, int64_t limit_bytes, SecondTier* second_tier = nullptr);
  ~Store();
  // The store's folder in a cache folder: "store", unless that is there and lacks the stamp.
  static Path FolderIn(const Path& cache_dir);

  std::optional<Bytes> Get(const Key& key);
  void Put(const Key& key, std::string_view value);

  // The same, for values that need not fit in memory. The result of Put is the value, whether or
  // not it could be stored.
  std::optional<Blob> Open(const Key& key);
  // Only from this machine, and perhaps damaged: for a caller that checks what it makes of it.
  std::optional<Blob> OpenUnchecked(const Key& key);
  Path incoming() const { return folder_ / "incoming"; }
  BlobWriter NewWriter() const { return BlobWriter(incoming()); }
  Blob Put(const Key& key, BlobWriter& writer);

  // The stored value, or else the result of `compute`, which is then stored. Concurrent callers of
  // one key share one run, calling `checkpoint` while they wait. Errors are not stored.
  Bytes GetOrCompute(const Key& key, const Checkpoint& checkpoint,
                     const std::function<std::string()>& compute);
  KeyLocks& locks() { return locks_; }

  // Counts as a use of the entry, if there is one.
  void Touch(const Key& key);
  // Saves the times of last use, which are otherwise written in batches.
  void Flush();

  Stats stats();
  // Reads every entry, and removes the damaged ones.
  Sweep Verify(const Checkpoint& checkpoint);
  // Evicts down to `keep_bytes`, and removes files that no entry names.
  Sweep Collect(int64_t keep_bytes);
  int64_t limit_bytes() const { return limit_bytes_; }

 private:
  struct Usage {
    Key key;
    int64_t last_use = 0;
    int64_t bytes = 0;
  };

  Path FileOf(const Key& key) const { return folder_ / "files" / key.digest.Hex(); }
  std::optional<Blob> Lookup(const Key& key);
  std::optional<Blob> FetchFromSecondTier(const Key& key);
  Blob PutLocally(const Key& key, BlobWriter& writer);
  void CountLookup(const Key& key, bool hit);
  // Adds the entry, and moves `file` into place if the value is there. Says whether it did.
  bool Insert(const Key& key, std::string entry, int64_t value_bytes, const Path& file);
  void Remove(const std::vector<Usage>& entries) ABSL_EXCLUSIVE_LOCKS_REQUIRED(changes_);
  int64_t BytesOf(const Key& key);
  std::vector<Usage> ListUsage();
  Sweep Evict(int64_t keep_bytes);
  int64_t NextTime();

  const Path folder_;
  const int64_t limit_bytes_;
  SecondTier* const second_tier_;
  std::atomic<int64_t> used_bytes_ = 0;  // An estimate, which each eviction corrects.
  KeyLocks locks_;
  std::unique_ptr<Index> index_;

  // Shared while an entry is added, and exclusive while entries are removed, so that an entry and
  // its file come and go together. Lookups take no lock.
  absl::Mutex changes_;
  absl::Mutex eviction_;

  absl::Mutex mutex_;
  std::map<Key, int64_t> recent_uses_ ABSL_GUARDED_BY(mutex_);
  int64_t last_time_ ABSL_GUARDED_BY(mutex_) = 0;
  Stats counters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ingot::cache
