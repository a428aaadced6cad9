#include "cache/index.h"

#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <utility>

#include "support/log.h"

namespace ingot::cache {
namespace {

constexpr auto kReopenInterval = std::chrono::seconds(2);

// RocksDB's own log would outweigh a small cache, and what matters in it comes back as a Status.
class SilentLogger : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char*, va_list) override {}
};

rocksdb::Options IndexOptions(int64_t buffer_bytes) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log = std::make_shared<SilentLogger>();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_file_opening_threads = 1;
  options.write_buffer_size = buffer_bytes;
  options.max_manifest_file_size = buffer_bytes;
  // Small files and levels keep each compaction small, and so the room that it needs for a while.
  options.target_file_size_base = buffer_bytes;
  options.max_bytes_for_level_base = 4 * buffer_bytes;
  options.level_compaction_dynamic_level_bytes = true;
  options.allow_fallocate = false;       // It would reserve tens of megabytes.
  options.max_bgerror_resume_count = 0;  // Reopen does that.
  options.compression = rocksdb::kLZ4Compression;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

Index::Index(Path folder, int64_t buffer_bytes, std::function<void()> on_emptied)
    : folder_(std::move(folder)), buffer_bytes_(buffer_bytes), on_emptied_(std::move(on_emptied)) {
  const Lock lock(mutex_);
  Reopen(/*damaged=*/false);
}

Index::~Index() = default;

void Index::Destroy(const Path& folder) { rocksdb::DestroyDB(folder, {}).PermitUncheckedError(); }

void Index::Reopen(bool damaged) {
  ++generation_;
  next_reopen_ = std::chrono::steady_clock::now() + kReopenInterval;
  db_.reset();
  const rocksdb::Options options = IndexOptions(buffer_bytes_);
  rocksdb::DB* db = nullptr;
  rocksdb::Status status;
  if (!damaged) {
    status = rocksdb::DB::Open(options, folder_, &db);
    // What can still be read is not damaged: the disk is full, or read-only.
    if (status.IsIOError())
      rocksdb::DB::OpenForReadOnly(options, folder_, &db).PermitUncheckedError();
    damaged = db == nullptr && !status.IsNoSpace();
  }
  if (damaged) {
    Log(Severity::kWarning, "the cache in '{}' is damaged, and starts again empty",
        folder_.parent_path().string());
    Destroy(folder_);
    on_emptied_();
    status = rocksdb::DB::Open(options, folder_, &db);
  }
  if (!status.ok())
    Log(Severity::kWarning, "the cache stores nothing for now: {}", status.ToString());
  db_.reset(db);
}

bool Index::Run(const std::function<rocksdb::Status(rocksdb::DB&)>& operation) {
  rocksdb::Status status = rocksdb::Status::IOError();
  uint64_t generation = 0;
  {
    const ReaderLock lock(mutex_);
    if (db_) status = operation(*db_);
    if (status.ok() || status.IsNotFound()) return status.ok();
    if (!status.IsCorruption() && std::chrono::steady_clock::now() < next_reopen_) return false;
    generation = generation_;
  }
  const Lock lock(mutex_);
  if (generation == generation_) Reopen(status.IsCorruption());
  return false;
}

std::optional<std::string> Index::Get(std::string_view key) {
  std::string value;
  if (!Run([&](rocksdb::DB& db) { return db.Get({}, key, &value); })) return std::nullopt;
  return value;
}

bool Index::Write(const std::vector<Change>& changes) {
  rocksdb::WriteBatch batch;
  for (const auto& [key, value] : changes) {
    if (!(value ? batch.Put(key, *value) : batch.Delete(key)).ok()) return false;
  }
  const auto write = [&](rocksdb::DB& db) { return db.Write({}, &batch); };
  // The first failure may have reopened the database.
  return Run(write) || Run(write);
}

void Index::Scan(std::string_view prefix,
                 const std::function<void(std::string_view, std::string_view)>& visit) {
  Run([&](rocksdb::DB& db) {
    rocksdb::ReadOptions options;
    options.fill_cache = false;
    const std::unique_ptr<rocksdb::Iterator> row(db.NewIterator(options));
    for (row->Seek(prefix); row->Valid() && row->key().starts_with(prefix); row->Next()) {
      visit(row->key().ToStringView().substr(prefix.size()), row->value().ToStringView());
    }
    return row->status();
  });
}

void Index::Compact() {
  Run([](rocksdb::DB& db) { return db.CompactRange({}, nullptr, nullptr); });
}

}  // namespace ingot::cache
