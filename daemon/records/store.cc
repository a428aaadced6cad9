#include "daemon/records/store.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <set>
#include <utility>

#include "wire/tuning_log.h"

// Keys. Numbers are 8 bytes, big-endian, so that they sort.
//
//   "Format"                                      the version of all this
//   "r" sequence                                  a StoredRecord
//   "t" digest(team, the record's text)           it is there
//   "k" digest(team, kernel, class) sequence      an index, as are the next two
//   "f" digest(team, target) sequence             final records only
//   "j" job sequence
//   "J" job                                       a TuningJob
//
// Format 1 differs only in the "t" and "k" keys, whose digests held version 1 of a kernel's
// identity.
namespace ingot::tuning {
namespace {

constexpr char kFormatKey[] = "Format";
constexpr char kStoreFormat[] = "2";
constexpr size_t kMostCachedBooks = 256;

std::string NumberKey(uint64_t number) {
  std::string key(8, '\0');
  for (int i = 7; i >= 0; --i, number >>= 8) key[i] = static_cast<char>(number);
  return key;
}

uint64_t NumberAtEnd(const rocksdb::Slice& key) {
  uint64_t number = 0;
  for (size_t i = key.size() - 8; i < key.size(); ++i) number = number << 8 | (key[i] & 0xFF);
  return number;
}

std::string DigestKey(char kind, std::initializer_list<std::string_view> fields) {
  Hasher hasher;
  for (const std::string_view field : fields) hasher.Field(field);
  return kind + std::string(hasher.Finish().raw());
}

void CheckStatus(const rocksdb::Status& status, const Path& folder) {
  if (status.ok()) return;
  throw Error(Diagnostic{
      .code = code::kIoError,
      .message = fmt::format("cannot use the tuning records in '{}': {}",
                             Printable(folder.string()), Printable(status.ToString())),
      .hint = status.IsCorruption() ? "restore that folder from a backup, or move it aside and "
                                      "import a log with `ingot tune import`"
                                    : "check that the disk has room, and that no other daemon has "
                                      "the same --data-dir"});
}

template <typename Message>
Message ParseStored(std::string_view bytes, const Path& folder) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    CheckStatus(rocksdb::Status::Corruption("an entry cannot be parsed"), folder);
  }
  return message;
}

rocksdb::Options StoreOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.keep_log_file_num = 2;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_file_opening_threads = 1;
  options.write_buffer_size = 8 << 20;
  options.allow_fallocate = false;
  options.compression = rocksdb::kLZ4Compression;
  // The default would drop, without a word, all that follows damage in the middle of the log.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

std::string MarkKey(const std::string& team, const Record& record) {
  return DigestKey('t', {team, wire::FormatRecord(record)});
}

std::string KernelIndexKey(const std::string& team, const Digest& kernel,
                           const std::string& device_class) {
  return DigestKey('k', {team, kernel.raw(), device_class});
}

// One atomic write, which leaves every record as it is.
void UpgradeFormat1(rocksdb::DB& db, const Path& folder) {
  rocksdb::WriteBatch batch;
  batch.DeleteRange("t", "u");
  batch.DeleteRange("k", "l");
  const std::unique_ptr<rocksdb::Iterator> row(db.NewIterator({}));
  for (row->Seek("r"); row->Valid() && row->key().starts_with("r"); row->Next()) {
    const auto stored = ParseStored<v1::StoredRecord>(row->value().ToStringView(), folder);
    const Record& record = stored.record();
    batch.Put(MarkKey(stored.team(), record), "");
    batch.Put(
        KernelIndexKey(stored.team(), wire::KernelId(record.kernel()), record.device_class()) +
            NumberKey(stored.sequence()),
        "");
  }
  CheckStatus(row->status(), folder);
  batch.Put(kFormatKey, kStoreFormat);
  CheckStatus(db.Write({}, &batch), folder);
}

// Stamps a new database, upgrades an older one, and refuses one of another format.
void CheckStoreFormat(rocksdb::DB& db, bool read_only, const Path& folder) {
  std::string format = kStoreFormat;
  const rocksdb::Status status = db.Get({}, kFormatKey, &format);
  if (status.IsNotFound()) {
    if (!read_only) CheckStatus(db.Put({}, kFormatKey, kStoreFormat), folder);
    return;
  }
  CheckStatus(status, folder);
  if (format == "1" && !read_only) UpgradeFormat1(db, folder);
  if (format == "1" || format == kStoreFormat) return;
  throw Error(Diagnostic{
      .code = code::kIoError,
      .message = fmt::format("the tuning records in '{}' have format {}, and this daemon reads {}",
                             Printable(folder.string()), Printable(format), kStoreFormat),
      .hint = "upgrade the daemon, or give it another --data-dir"});
}

uint64_t LastSequenceIn(rocksdb::DB& db, const Path& folder) {
  const std::unique_ptr<rocksdb::Iterator> row(db.NewIterator({}));
  row->SeekForPrev("r" + NumberKey(UINT64_MAX));
  CheckStatus(row->status(), folder);
  return row->Valid() && row->key().starts_with("r") ? NumberAtEnd(row->key()) : 0;
}

void AddToBatch(const v1::StoredRecord& stored, rocksdb::WriteBatch& batch) {
  const Record& record = stored.record();
  const std::string sequence = NumberKey(stored.sequence());
  const Digest kernel = wire::KernelId(record.kernel());
  batch.Put("r" + sequence, stored.SerializeAsString());
  batch.Put(KernelIndexKey(stored.team(), kernel, record.device_class()) + sequence, "");
  if (record.final()) {
    batch.Put(DigestKey('f', {stored.team(), record.kernel().target()}) + sequence, "");
  }
  if (stored.job() != 0) batch.Put("j" + NumberKey(stored.job()) + sequence, "");
}

}  // namespace

RecordStore::RecordStore(Path data_dir, bool read_only)
    : data_dir_(std::move(data_dir)), read_only_(read_only) {}

RecordStore::~RecordStore() = default;

rocksdb::DB* RecordStore::Open(bool create) {
  if (create && (read_only_ || data_dir_.empty())) {
    throw Error(Diagnostic{.code = code::kInvalidOption,
                           .message = "this daemon has nowhere to keep tuning jobs and records",
                           .hint = "leave out --server once, or start ingotd with --data-dir"});
  }
  const Lock lock(open_mutex_);
  if (db_) return db_.get();
  const Path folder = data_dir_ / "tuning";
  std::error_code ignored;
  if (!create && (data_dir_.empty() || !std::filesystem::exists(folder, ignored))) return nullptr;

  rocksdb::DB* opened = nullptr;
  if (!read_only_) MakeDirectories(folder);
  CheckStatus(read_only_ ? rocksdb::DB::OpenForReadOnly(StoreOptions(), folder, &opened)
                         : rocksdb::DB::Open(StoreOptions(), folder, &opened),
              data_dir_);
  std::unique_ptr<rocksdb::DB> db(opened);
  CheckStoreFormat(*db, read_only_, data_dir_);
  synced_ = written_ = LastSequenceIn(*db, data_dir_);
  db_ = std::move(db);
  return db_.get();
}

void RecordStore::Write(rocksdb::WriteBatch& batch) {
  rocksdb::DB& db = *Open(/*create=*/true);
  rocksdb::Status status = db.Write({}, &batch);
  // After a full disk, RocksDB refuses all writes until it is told to go on.
  if (!status.ok() && db.Resume().ok()) status = db.Write({}, &batch);
  CheckStatus(status, data_dir_);
}

int64_t RecordStore::Append(const std::string& team, const std::vector<Record>& records,
                            int64_t job) {
  std::vector<std::string> marks;
  for (const Record& record : records) {
    wire::CheckRecord(record);
    marks.push_back(MarkKey(team, record));
  }
  rocksdb::DB& db = *Open(/*create=*/true);
  std::set<std::string_view> added;
  {
    const Lock lock(write_mutex_);
    rocksdb::WriteBatch batch;
    v1::StoredRecord stored;
    stored.set_team(team);
    stored.set_job(job);
    uint64_t last_final = written_final_;
    for (size_t i = 0; i < records.size(); ++i) {
      std::string unused;
      const rocksdb::Status found = db.Get({}, marks[i], &unused);
      if (!found.IsNotFound()) CheckStatus(found, data_dir_);
      if (found.ok() || !added.insert(marks[i]).second) continue;
      stored.set_sequence(written_ + added.size());
      *stored.mutable_record() = records[i];
      batch.Put(marks[i], "");
      AddToBatch(stored, batch);
      if (records[i].final()) last_final = stored.sequence();
    }
    Write(batch);
    written_final_ = last_final;
    written_ += added.size();
    ++writes_;
  }
  Sync();
  return static_cast<int64_t>(added.size());
}

void RecordStore::PutJob(const v1::TuningJob& job) {
  rocksdb::WriteBatch batch;
  batch.Put("J" + NumberKey(job.id()), job.SerializeAsString());
  Write(batch);
  ++writes_;
}

void RecordStore::Sync() {
  const uint64_t needed = writes_;
  const Lock lock(sync_mutex_);
  if (synced_writes_ >= needed) return;  // The sync that this one waited for has covered it.
  const uint64_t writes = writes_;
  const uint64_t sequence = written_;
  CheckStatus(Open(/*create=*/true)->SyncWAL(), data_dir_);
  synced_writes_ = writes;
  synced_ = sequence;
}

uint64_t RecordStore::last_sequence() {
  Open(/*create=*/false);
  return synced_;
}

void RecordStore::ScanKeys(const std::string& prefix, uint64_t after,
                           const std::function<bool(uint64_t, std::string_view)>& visit) {
  rocksdb::DB* const db = Open(/*create=*/false);
  if (db == nullptr || after == UINT64_MAX) return;
  const std::unique_ptr<rocksdb::Iterator> row(db->NewIterator({}));
  row->Seek(prefix + NumberKey(after + 1));
  for (; row->Valid() && row->key().starts_with(prefix); row->Next()) {
    if (!visit(NumberAtEnd(row->key()), row->value().ToStringView())) return;
  }
  CheckStatus(row->status(), data_dir_);
}

void RecordStore::Scan(uint64_t after, const Visit& visit) {
  const uint64_t last = last_sequence();
  ScanKeys("r", after, [&](uint64_t sequence, std::string_view value) {
    return sequence <= last && visit(ParseStored<v1::StoredRecord>(value, data_dir_));
  });
}

void RecordStore::ScanIndex(const std::string& prefix, uint64_t after, const Visit& visit) {
  const uint64_t last = last_sequence();
  ScanKeys(prefix, after, [&](uint64_t sequence, std::string_view) {
    if (sequence > last) return false;
    std::string value;
    CheckStatus(Open(/*create=*/false)->Get({}, "r" + NumberKey(sequence), &value), data_dir_);
    return visit(ParseStored<v1::StoredRecord>(value, data_dir_));
  });
}

void RecordStore::ScanJob(int64_t job, uint64_t after, const Visit& visit) {
  ScanIndex("j" + NumberKey(job), after, visit);
}

std::vector<v1::StoredRecord> RecordStore::History(const std::string& team, const Digest& kernel,
                                                   const std::string& device_class) {
  std::vector<v1::StoredRecord> history;
  ScanIndex(KernelIndexKey(team, kernel, device_class), 0, [&](const auto& stored) {
    history.push_back(stored);
    return true;
  });
  return history;
}

std::shared_ptr<const ScheduleBook> RecordStore::Book(const std::string& team,
                                                      const std::string& target,
                                                      const std::string& device_class,
                                                      const Board* board) {
  // Changes whenever another final record has reached the disk.
  const uint64_t synced = last_sequence();
  const uint64_t version = std::min<uint64_t>(synced, written_final_);
  const std::tuple key(
      team, target,
      device_class.empty() ? "best for " + RecordedClass("qemu", board) : device_class);
  const Lock lock(books_mutex_);
  const auto cached = books_.find(key);
  if (cached != books_.end() && cached->second.version == version) return cached->second.book;

  std::vector<Record> finals;
  ScanIndex(DigestKey('f', {team, target}), 0, [&](const v1::StoredRecord& stored) {
    finals.push_back(stored.record());
    return true;
  });
  auto book = std::make_shared<const ScheduleBook>(finals, target, device_class, board);
  if (books_.size() >= kMostCachedBooks) books_.clear();
  if (synced > 0) books_.insert_or_assign(key, CachedBook{version, book});
  return book;
}

std::vector<v1::TuningJob> RecordStore::Jobs() {
  std::vector<v1::TuningJob> jobs;
  ScanKeys("J", 0, [&](uint64_t, std::string_view value) {
    jobs.push_back(ParseStored<v1::TuningJob>(value, data_dir_));
    return true;
  });
  return jobs;
}

}  // namespace ingot::tuning
