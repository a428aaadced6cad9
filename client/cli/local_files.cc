#include "client/cli/local_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>

#include "client/cli/chunk_memory.h"
#include "support/diagnostic.h"
#include "support/locations.h"
#include "support/side_hasher.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr uint64_t kLeastBytesToRemember = 64 << 10;  // Hashing less is as quick as remembering.
constexpr uint64_t kLeastBytesToWaitFor = 16 << 20;   // Hashing more is slower than settling.
// A file's place in the memory is fixed by its inode, and the newest takes it: nothing to clean up.
constexpr uint64_t kMemorySlots = 4093;

std::optional<Path> SlotOf(const FileDescriptor& file, const struct stat& status) {
  // On these, a write through a memory map need never change the file's times.
  struct statfs system = {};
  fstatfs(file.get(), &system);
  if (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC) return std::nullopt;
  const std::optional<Path> folder = NamedCacheDir() ? NamedCacheDir() : UserCacheDir();
  if (!folder || status.st_size < kLeastBytesToRemember) return std::nullopt;
  return *folder / "digests-2" / std::to_string((status.st_ino + status.st_dev) % kMemorySlots);
}

// How long until a write to the file would be sure to change its modification time. The kernel's
// clock ticks at least every 10 ms; file systems without fractions have steps of up to 2 s.
std::chrono::nanoseconds TimeToSettle(const struct stat& status) {
  using namespace std::chrono;
  const auto written = seconds(status.st_mtim.tv_sec) + nanoseconds(status.st_mtim.tv_nsec);
  const auto step = status.st_mtim.tv_nsec == 0 ? milliseconds(2100) : milliseconds(11);
  return written + step - system_clock::now().time_since_epoch();
}

// Returns whether the file has settled, waiting for that if it is worth it.
bool Settle(const struct stat& status) {
  const auto wait = TimeToSettle(status);
  if (wait.count() <= 0) return true;
  if (status.st_size < kLeastBytesToWaitFor || wait > std::chrono::milliseconds(20)) return false;
  std::this_thread::sleep_for(wait);
  return true;
}

// The kernel refuses a read lease, with EAGAIN, on a file that is open or mapped for writing. It
// has none for another user's file, or on NFS. Returns the errno value, or 0.
int TryLease(const FileDescriptor& file) {
  std::signal(SIGIO, SIG_IGN);  // Sent if a writer comes in the instant that we hold the lease.
  if (fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0) return errno;
  fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return 0;
}

// Through a memory map, only the first write to a clean page changes the file's times. So there
// must be no such map, or else no dirty page.
bool NextWriteWouldShow(const FileDescriptor& file) {
  const int error = TryLease(file);
  return error == 0 || (error != EAGAIN && fdatasync(file.get()) == 0);
}

std::optional<Digest> Recall(const Path& slot, const std::string& identity) {
  if (FileIdentity(slot).empty()) return std::nullopt;
  try {
    const std::string text = ReadFile(slot);
    if (text.starts_with(identity + " ")) return Digest::FromHex(text.substr(identity.size() + 1));
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Returns false if the cache folder cannot take it, which only costs time.
bool Remember(const Path& slot, const std::string& identity, const Digest& digest) {
  try {
    WriteFile(slot, identity + " " + digest.Hex());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool IsOpenForWriting(const Path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && TryLease(file) == EAGAIN;
}

FileSummary SummarizeFile(const Path& path, bool trust_memory) {
  const FileDescriptor file = OpenForReading(path);
  const std::string identity = FileIdentity(file.Alias());
  struct stat status = {};
  fstat(file.get(), &status);
  const std::optional<Path> slot = SlotOf(file, status);
  if (const auto digest = slot && trust_memory ? Recall(*slot, identity) : std::nullopt) {
    return {*digest, static_cast<uint64_t>(status.st_size)};
  }

  const bool settled = slot && Settle(status) && NextWriteWouldShow(file);
  // A large file that is new will be sent, so it is divided while it is hashed.
  SideHasher hasher;
  Chunker chunker;
  uint64_t size = 0;
  ReadPieces(file, path, 0, status.st_size, [&](std::string_view piece) {
    hasher.Update(piece);
    if (status.st_size >= kLeastBytesToKeepChunks) chunker.Update(piece);
    size += piece.size();
  });
  const Digest digest = hasher.Finish();
  RememberChunks(digest, chunker.Finish());
  if (settled && FileIdentity(file.Alias()) == identity) Remember(*slot, identity, digest);
  return {digest, size};
}

void CommitAndRemember(AtomicFile& file, const FileSummary& summary) {
  struct stat before = {};
  fstat(file.descriptor().get(), &before);
  const std::optional<Path> slot = SlotOf(file.descriptor(), before);
  const bool settled = slot && Settle(before);
  file.Commit();
  if (!settled) return;
  const std::string identity = FileIdentity(file.descriptor().Alias());
  struct stat after = {};
  fstat(file.descriptor().get(), &after);
  if (after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
      after.st_mtim.tv_nsec == before.st_mtim.tv_nsec) {
    Remember(*slot, identity, summary.digest);
  }
}

ReadRange ReaderOf(const Path& path) {
  return [path, file = std::make_shared<FileDescriptor>(OpenForReading(path))](
             uint64_t offset, uint64_t size, const Append& append) {
    ReadPieces(*file, path, offset, size, append);
  };
}

void LocalFiles::DependOn(const Path& path) { identities_.try_emplace(path, FileIdentity(path)); }

std::vector<Path> LocalFiles::paths() const {
  std::vector<Path> present;
  for (const auto& [path, identity] : identities_) {
    if (!identity.empty()) present.push_back(path);
  }
  return present;
}

v1::File LocalFiles::Add(const Path& path) {
  DependOn(path);
  std::error_code ignored;
  FileSummary summary;
  if (std::filesystem::is_regular_file(path, ignored)) {
    if (IsOpenForWriting(path)) being_written_.insert(path);
    summary = SummarizeFile(path, trust_memory_);
  } else {
    if (std::filesystem::is_character_file(path, ignored) && path != "/dev/null") {
      Fail(code::kIoError, "cannot read '{}': it is a device, not a file", path.string());
    }
    if (!pipes_.contains(path)) pipes_.emplace(path, Bytes(ReadFile(path)));
    summary = {Digest::Of(pipes_[path].view()), pipes_[path].size()};
  }
  by_digest_[summary.digest.Hex()] = {path, summary.size};
  return wire::FileMessage(summary.digest, summary.size);
}

std::optional<v1::File> LocalFiles::AddIfPresent(const Path& path) {
  DependOn(path);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  return Add(path);
}

wire::OfferedFile LocalFiles::Offer(const std::string& sha256) const {
  const auto found = by_digest_.find(sha256);
  if (found == by_digest_.end()) Fail(wire::kProtocolError, "that is not a file of this request");
  const auto& [path, size] = found->second;
  wire::OfferedFile file{.size = size};
  if (const auto pipe = pipes_.find(path); pipe != pipes_.end()) {
    file.read = [bytes = pipe->second](uint64_t offset, uint64_t count, const Append& append) {
      append(bytes.view().substr(offset, count));
    };
  } else {
    file.read = ReaderOf(path);
  }
  file.chunks = [digest = Digest::FromHex(sha256).value_or(Digest()), size = file.size,
                 read = file.read] { return RecallOrDivide(digest, size, read).chunks; };
  return file;
}

bool LocalFiles::AnyChanged() const {
  return !std::ranges::all_of(being_written_, IsOpenForWriting) ||
         std::ranges::any_of(identities_, [&](const auto& file) {
           return !pipes_.contains(file.first) && FileIdentity(file.first) != file.second;
         });
}

void LocalFiles::Clear(bool distrust) {
  trust_memory_ = !distrust;
  identities_.clear();
  being_written_.clear();
  by_digest_.clear();
}

}  // namespace ingot::cli
