// The folder holds:
//   FORMAT     "ingot cache N"
//   index/     RocksDB. "e" + KEY: the entry, which is 'v' and the value, or 'f', the file's size
//              and its checksum. "u" + KEY: its last use, its cost in bytes and its owner, kept
//              apart so that eviction reads no values. KEY is the digest and then the kind.
//   files/     Large values, named by their key's digest.
//   incoming/  Large values still being written.

#include "cache/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstring>
#include <set>
#include <utility>

#include "support/diagnostic.h"
#include "support/locations.h"
#include "support/log.h"

namespace ingot::cache {
namespace {

constexpr std::string_view kFormatPrefix = "ingot cache ";
constexpr size_t kUsesPerBatch = 4096;
// An entry's two keys and RocksDB's framing, and the room that a file wastes in its last block.
constexpr int64_t kEntryOverhead = 160;
constexpr int64_t kFileOverhead = 4096;

struct FileEntry {
  uint64_t size;
  Fingerprint checksum;
};

struct UsageEntry {
  int64_t last_use;
  int64_t bytes;
  uint64_t owner;
};

template <typename Record>
std::string EncodeRecord(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

template <typename Record>
std::optional<Record> DecodeRecord(std::string_view text) {
  if (text.size() != sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, text.data(), text.size());
  return record;
}

std::optional<UsageEntry> DecodeUsage(std::string text) {
  if (text.size() == offsetof(UsageEntry, owner)) text.resize(sizeof(UsageEntry));  // Format 1.
  return DecodeRecord<UsageEntry>(text);
}

std::string IndexKey(char table, const Key& key) {
  return table + std::string(key.digest.raw()) + key.kind;
}

// Removes the values in `folder` but for those to `keep`, and no file that Ingot would not name so.
// Returns their bytes.
int64_t RemoveValueFiles(const Path& folder, const std::set<Path>& keep = {}) {
  int64_t bytes = 0;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = file.path().filename();
    const bool is_ours = Digest::FromHex(name) || (name.starts_with("ingot-") && name.size() == 12);
    if (!is_ours || keep.contains(file.path())) continue;
    const uintmax_t size = file.file_size(error);
    if (!error && std::filesystem::remove(file, error)) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

// Zero if the stamp is missing or garbled.
int StoredFormat(const Path& stamp) {
  if (std::error_code ignored; !is_regular_file(stamp, ignored)) return 0;
  const std::string text = ReadFile(stamp);
  int format = 0;
  if (text.starts_with(kFormatPrefix)) {
    std::from_chars(text.data() + kFormatPrefix.size(), text.data() + text.size(), format);
  }
  return format;
}

void PrepareFolder(const Path& folder) {
  const int format = StoredFormat(folder / "FORMAT");
  if (format > Store::kFormat) {
    throw Error(Diagnostic{
        .code = code::kIoError,
        .message = fmt::format("the cache in '{}' has format {}, from a newer Ingot; this one "
                               "knows format {} and leaves it untouched",
                               folder.string(), format, Store::kFormat),
        .hint = "upgrade Ingot, or name another folder with INGOT_CACHE_DIR or --cache-dir"});
  }
  static_assert(Store::kFormat == 2, "Released caches must open whole: migrate older ones here.");
  if (format < 1) {
    Index::Destroy(folder / "index");
    RemoveValueFiles(folder / "files");
  }
  if (format < Store::kFormat) {
    MakeDirectories(folder.parent_path());
    mkdir(folder.c_str(), 0700);
    try {
      WriteFile(folder / "FORMAT", fmt::format("{}{}\n", kFormatPrefix, Store::kFormat));
    } catch (const Error& error) {
      Log(Severity::kWarning, "{}", error.what());
    }
  }
  for (const char* part : {"files", "incoming"}) mkdir((folder / part).c_str(), 0700);
  RemoveValueFiles(folder / "incoming");
}

std::optional<Blob> OpenChecked(const Path& path, const FileEntry& entry) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // These say nothing of the entry.
  if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
    FailOnFile("open", path, errno);
  if (!file) return std::nullopt;
  Blob blob(std::move(file), path, entry.size);
  Fingerprinter checksum;
  try {
    blob.Read([&](std::string_view piece) { checksum.Update(piece); });
  } catch (const Error&) {
    return std::nullopt;
  }
  if (checksum.Take() != entry.checksum) return std::nullopt;
  return blob;
}

}  // namespace

Store::Store(Path folder, int64_t limit_bytes, SecondTier* second_tier)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes), second_tier_(second_tier) {
  PrepareFolder(folder_);
  const int64_t buffer_bytes = std::clamp<int64_t>(limit_bytes / 64, 64 << 10, 16 << 20);
  index_ = std::make_unique<Index>(folder_ / "index", buffer_bytes, [this] {
    RemoveValueFiles(folder_ / "files");
    used_bytes_ = 0;
  });
  // This also measures the store, and honours a limit that was lowered.
  Evict(limit_bytes_);
}

Path Store::FolderIn(const Path& cache_dir) {
  return OwnFolder(cache_dir / "store", [](const Path& folder) {
    if (StoredFormat(folder / "FORMAT") > 0) return true;
    Log(Severity::kWarning, "leaving '{}' alone, since it lacks Ingot's stamp", folder.string());
    return false;
  });
}

Store::~Store() { Flush(); }

std::optional<Blob> Store::Lookup(const Key& key) {
  std::optional<std::string> entry = index_->Get(IndexKey('e', key));
  if (!entry) return std::nullopt;
  if (entry->starts_with('v')) return Blob(Bytes(std::move(*entry)).Slice(1, std::string::npos));

  const auto file =
      entry->starts_with('f') ? DecodeRecord<FileEntry>(entry->substr(1)) : std::nullopt;
  if (file) {
    if (auto blob = OpenChecked(FileOf(key), *file)) return blob;
  }
  // It may only have been in the middle of being added, replaced or evicted.
  const Lock changes(changes_);
  if (index_->Get(IndexKey('e', key)) != entry) return std::nullopt;
  if (file) {
    if (auto blob = OpenChecked(FileOf(key), *file)) return blob;
  }
  Log(Severity::kWarning, "removing the damaged cache entry '{}'", FileOf(key).string());
  Remove({{.key = key, .bytes = BytesOf(key)}});
  const Lock lock(mutex_);
  ++counters_.damaged;
  return std::nullopt;
}

void Store::CountLookup(const Key& key, bool hit) {
  if (hit) Touch(key);
  const Lock lock(mutex_);
  Stats::Kind& kind = counters_.kinds[key.kind];
  ++(hit ? kind.hits : kind.misses);
}

std::optional<Blob> Store::FetchFromSecondTier(const Key& key) {
  BlobWriter writer = NewWriter();
  if (!second_tier_->Fetch(key, [&](std::string_view piece) { writer.Append(piece); })) {
    return std::nullopt;
  }
  return PutLocally(key, writer);
}

std::optional<Blob> Store::Open(const Key& key) {
  std::optional<Blob> blob = Lookup(key);
  if (!blob && second_tier_ != nullptr) blob = FetchFromSecondTier(key);
  CountLookup(key, blob.has_value());
  return blob;
}

std::optional<Blob> Store::OpenUnchecked(const Key& key) {
  FileDescriptor file(open(FileOf(key).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0) return Lookup(key);
  return Blob(std::move(file), FileOf(key), status.st_size);
}

std::optional<Bytes> Store::Get(const Key& key) {
  const std::optional<Blob> blob = Open(key);
  if (!blob) return std::nullopt;
  // Never a mapping, which could change after the check.
  std::string value;
  value.reserve(blob->size());
  blob->Read([&](std::string_view piece) { value += piece; });
  if (!blob->IsIntact()) return std::nullopt;
  return Bytes(std::move(value));
}

void Store::Put(const Key& key, std::string_view value) {
  try {
    BlobWriter writer = NewWriter();
    writer.Append(value);
    Put(key, writer);
  } catch (const Error&) {
    // The caller has the value, so it does not matter that the scratch disk is full too.
    const Lock lock(mutex_);
    ++counters_.failed_writes;
  }
}

Blob Store::Put(const Key& key, BlobWriter& writer) {
  Blob blob = PutLocally(key, writer);
  if (second_tier_ != nullptr) second_tier_->Offer(key, blob);
  return blob;
}

Blob Store::PutLocally(const Key& key, BlobWriter& writer) {
  Blob blob;
  bool stored = false;
  if (!writer.file_) {
    stored = Insert(key, 'v' + writer.buffer_, writer.buffer_.size(), {});
    blob = Blob(Bytes(std::move(writer.buffer_)));
  } else {
    writer.Flush();
    const FileEntry entry{writer.file_size_, writer.checksum_.Take()};
    blob = Blob(std::move(writer.file_), FileOf(key), entry.size);
    stored = !writer.path_.empty() &&
             Insert(key, 'f' + EncodeRecord(entry), entry.size + kFileOverhead, writer.path_);
  }
  if (stored) {
    writer.path_.clear();
  } else {
    const Lock lock(mutex_);
    ++counters_.failed_writes;
  }

  if (used_bytes_ > limit_bytes_) {
    // Writers wait here, or they could outrun the eviction. It goes well below the limit, so that
    // its scan is rare.
    const Lock eviction(eviction_);
    if (used_bytes_ > limit_bytes_) Evict(limit_bytes_ / 5 * 4);
  }
  return blob;
}

bool Store::Insert(const Key& key, std::string entry, int64_t value_bytes, const Path& file) {
  const UsageEntry usage{NextTime(), value_bytes + kEntryOverhead, key.owner};
  // It would push out everything else, and then itself.
  if (usage.bytes > limit_bytes_ / 5 * 4) return false;

  const ReaderLock changes(changes_);
  const int64_t replaced = BytesOf(key);
  std::vector<Index::Change> rows;
  rows.push_back({IndexKey('e', key), std::move(entry)});
  rows.push_back({IndexKey('u', key), EncodeRecord(usage)});
  // The entry goes first: after a crash, a missing file is a miss, but a stray one is a leak.
  if (!index_->Write(rows)) return false;
  used_bytes_ += usage.bytes - replaced;
  if (!file.empty()) return rename(file.c_str(), FileOf(key).c_str()) == 0;
  if (replaced > kFileOverhead) unlink(FileOf(key).c_str());
  return true;
}

Bytes Store::GetOrCompute(const Key& key, const Checkpoint& checkpoint,
                          const std::function<std::string()>& compute) {
  const KeyLocks::Guard guard(locks_, key, checkpoint);
  if (std::optional<Bytes> stored = Get(key)) return *stored;
  Bytes value(compute());
  Put(key, value.view());
  return value;
}

int64_t Store::NextTime() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const Lock lock(mutex_);
  return last_time_ = std::max<int64_t>(last_time_ + 1, now.count());
}

void Store::Touch(const Key& key) {
  const int64_t time = NextTime();
  {
    const Lock lock(mutex_);
    recent_uses_[key] = time;
    if (recent_uses_.size() < kUsesPerBatch) return;
  }
  Flush();
}

void Store::Flush() {
  std::map<Key, int64_t> uses;
  {
    const Lock lock(mutex_);
    uses.swap(recent_uses_);
  }
  const ReaderLock changes(changes_);
  std::vector<Index::Change> rows;
  for (const auto& [key, time] : uses) {
    if (auto usage = DecodeUsage(index_->Get(IndexKey('u', key)).value_or(""))) {
      usage->last_use = time;
      rows.push_back({IndexKey('u', key), EncodeRecord(*usage)});
    }
  }
  if (!rows.empty()) index_->Write(rows);
}

int64_t Store::BytesOf(const Key& key) {
  const auto usage = DecodeUsage(index_->Get(IndexKey('u', key)).value_or(""));
  return usage ? usage->bytes : 0;
}

std::vector<Store::Usage> Store::ListUsage() {
  std::vector<Usage> entries;
  index_->Scan("u", [&](std::string_view key, std::string_view value) {
    const auto digest = Digest::FromRaw(key.substr(0, sizeof(Digest)));
    const auto usage = DecodeUsage(std::string(value));
    if (!digest || !usage) return;
    entries.push_back({{std::string(key.substr(sizeof(Digest))), *digest, usage->owner},
                       usage->last_use,
                       usage->bytes});
  });
  return entries;
}

void Store::Remove(const std::vector<Usage>& entries) {
  std::vector<Index::Change> rows;
  for (const Usage& entry : entries) {
    // Files go first, so that a full disk has room for the index's write.
    if (entry.bytes > kFileOverhead) unlink(FileOf(entry.key).c_str());
    rows.push_back({IndexKey('e', entry.key)});
    rows.push_back({IndexKey('u', entry.key)});
    used_bytes_ -= entry.bytes;
  }
  index_->Write(rows);
}

Sweep Store::Evict(int64_t keep_bytes) {
  Flush();
  Sweep sweep;
  {
    const Lock changes(changes_);
    std::vector<Usage> entries = ListUsage();
    std::sort(entries.begin(), entries.end(),
              [](const Usage& a, const Usage& b) { return a.last_use > b.last_use; });
    std::map<uint64_t, int64_t> shares;
    for (const Usage& entry : entries) shares[entry.key.owner] = 0;
    if (shares.size() > 1) {
      const int64_t share = keep_bytes / 2 / std::ssize(shares);
      std::vector<Usage> first;
      std::vector<Usage> rest;
      for (Usage& entry : entries) {
        int64_t& used = shares[entry.key.owner];
        const bool fits = used + entry.bytes <= share;
        if (fits) used += entry.bytes;
        (fits ? first : rest).push_back(std::move(entry));
      }
      std::ranges::move(rest, std::back_inserter(first));
      entries = std::move(first);
    }
    std::vector<Usage> victims;
    for (Usage& entry : entries) {
      if (victims.empty() && sweep.kept_bytes + entry.bytes <= keep_bytes) {
        ++sweep.kept_entries;
        sweep.kept_bytes += entry.bytes;
      } else {
        ++sweep.removed_entries;
        sweep.removed_bytes += entry.bytes;
        victims.push_back(std::move(entry));
      }
    }
    used_bytes_ = sweep.kept_bytes + sweep.removed_bytes;
    if (victims.empty()) return sweep;
    Remove(victims);
  }
  index_->Compact();
  const Lock lock(mutex_);
  counters_.evicted += sweep.removed_entries;
  return sweep;
}

Sweep Store::Collect(int64_t keep_bytes) {
  const Lock eviction(eviction_);
  Sweep sweep = Evict(keep_bytes);

  const Lock changes(changes_);
  std::set<Path> named;
  for (const Usage& entry : ListUsage()) {
    if (entry.bytes > kFileOverhead) named.insert(FileOf(entry.key));
  }
  sweep.removed_bytes += RemoveValueFiles(folder_ / "files", named);
  return sweep;
}

Sweep Store::Verify(const Checkpoint& checkpoint) {
  Sweep sweep;
  for (const Usage& entry : ListUsage()) {
    if (checkpoint) checkpoint();
    const bool sound = Lookup(entry.key).has_value();
    ++(sound ? sweep.kept_entries : sweep.removed_entries);
    (sound ? sweep.kept_bytes : sweep.removed_bytes) += entry.bytes;
  }
  return sweep;
}

Stats Store::stats() {
  const std::vector<Usage> entries = ListUsage();
  const Lock lock(mutex_);
  Stats stats = counters_;
  stats.limit_bytes = limit_bytes_;
  for (const Usage& entry : entries) {
    Stats::Kind& kind = stats.kinds[entry.key.kind];
    ++kind.entries;
    kind.bytes += entry.bytes;
  }
  return stats;
}

}  // namespace ingot::cache
