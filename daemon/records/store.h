#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/records/book.h"
#include "support/files.h"
#include "support/mutex.h"

namespace rocksdb {
class DB;
class WriteBatch;
}  // namespace rocksdb

namespace ingot::tuning {

// Every team's tuning records and jobs, in a RocksDB of their own in the data folder. They are user
// data: nothing here evicts, repairs or removes them. Thread-safe.
//
// The database is opened on first use and made on the first write, so a daemon that never tunes has
// none. Methods throw `io-error` while it cannot be used, and try again on the next call.
class RecordStore {
 public:
  // One that only reads takes no lock, so it works beside another daemon's.
  explicit RecordStore(Path data_dir, bool read_only = false);
  ~RecordStore();

  const Path& data_dir() const { return data_dir_; }

  // Stores those of `records` that the team lacks, all or none, and returns how many that is once
  // they are on the disk. Concurrent calls share one sync. Throws `bad-record`.
  int64_t Append(const std::string& team, const std::vector<Record>& records, int64_t job = 0);

  // Passes the records that are on the disk and follow sequence number `after`, in order, until
  // `visit` returns false.
  using Visit = std::function<bool(const v1::StoredRecord&)>;
  void Scan(uint64_t after, const Visit& visit);
  void ScanJob(int64_t job, uint64_t after, const Visit& visit);
  // All of a team's records of one kernel on one class of device.
  std::vector<v1::StoredRecord> History(const std::string& team, const Digest& kernel,
                                        const std::string& device_class);
  // Of the last record on the disk.
  uint64_t last_sequence();

  // The team's best schedules. See ScheduleBook for an empty `device_class`.
  std::shared_ptr<const ScheduleBook> Book(const std::string& team, const std::string& target,
                                           const std::string& device_class,
                                           const Board* board = nullptr);

  // Replaces the job of that id. It reaches the disk with the next Append or Sync.
  void PutJob(const v1::TuningJob& job);
  void Sync();
  // Every team's, by id.
  std::vector<v1::TuningJob> Jobs();

 private:
  // Null if there is no database and `create` is false.
  rocksdb::DB* Open(bool create);
  void Write(rocksdb::WriteBatch& batch);
  // For each key that starts with `prefix` and goes on with a number above `after`.
  void ScanKeys(const std::string& prefix, uint64_t after,
                const std::function<bool(uint64_t, std::string_view value)>& visit);
  void ScanIndex(const std::string& prefix, uint64_t after, const Visit& visit);

  const Path data_dir_;
  const bool read_only_;

  absl::Mutex open_mutex_;
  std::unique_ptr<rocksdb::DB> db_ ABSL_GUARDED_BY(open_mutex_);

  absl::Mutex write_mutex_;
  std::atomic<uint64_t> written_ = 0;  // Sequence numbers.
  std::atomic<uint64_t> written_final_ = 0;
  std::atomic<uint64_t> writes_ = 0;

  absl::Mutex sync_mutex_;
  uint64_t synced_writes_ ABSL_GUARDED_BY(sync_mutex_) = 0;
  std::atomic<uint64_t> synced_ = 0;

  struct CachedBook {
    uint64_t version;
    std::shared_ptr<const ScheduleBook> book;
  };
  absl::Mutex books_mutex_;
  std::map<std::tuple<std::string, std::string, std::string>, CachedBook> books_
      ABSL_GUARDED_BY(books_mutex_);
};

}  // namespace ingot::tuning
