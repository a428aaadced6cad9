#include "client/cli/file_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "support/diagnostic.h"
#include "support/locations.h"

namespace ingot::cli {
namespace {

constexpr uint64_t kLeastBytesToRemember = 64 << 10;  // Hashing less is as quick as remembering.
constexpr uint64_t kLeastBytesToWaitFor = 16 << 20;   // Hashing more is slower than settling.
constexpr std::chrono::milliseconds kLongestWait{20};

struct stat StatusOfOpen(const FileDescriptor& file) {
  struct stat status = {};
  fstat(file.get(), &status);
  return status;
}

std::chrono::nanoseconds WriteTimeOf(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

// How long until a write to the file would be sure to change its modification time. The kernel's
// clock ticks at least every 10 ms; file systems without fractions have steps of up to 2 s.
std::chrono::nanoseconds TimeToSettle(const struct stat& status) {
  using namespace std::chrono;
  const auto step = status.st_mtim.tv_nsec == 0 ? milliseconds(2100) : milliseconds(11);
  return WriteTimeOf(status) + step - system_clock::now().time_since_epoch();
}

// Returns whether the file has settled, waiting for that if it is worth it.
bool Settle(const struct stat& status) {
  const auto wait = TimeToSettle(status);
  if (wait.count() <= 0) return true;
  if (status.st_size < kLeastBytesToWaitFor || wait > kLongestWait) return false;
  std::this_thread::sleep_for(wait);
  return true;
}

// Settles a file of our own without the wait, if that leaves it newer than its inputs.
void Backdate(const FileDescriptor& file, InputTime inputs_read) {
  using namespace std::chrono;
  const struct stat status = StatusOfOpen(file);
  const nanoseconds wait = TimeToSettle(status);
  if (wait.count() <= 0 || wait > kLongestWait || steady_clock::now() - inputs_read < kLongestWait)
    return;
  const nanoseconds time = WriteTimeOf(status) - wait;
  const timespec times[2] = {{.tv_nsec = UTIME_OMIT},
                             {floor<seconds>(time).count(), (time % seconds(1)).count()}};
  futimens(file.get(), times);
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

}  // namespace

bool IsOpenForWriting(const Path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && TryLease(file) == EAGAIN;
}

FileMemory::FileMemory(const FileDescriptor& file, const Path& slot) : file_(file) {
  // On these, a write through a memory map need never change the file's times.
  struct statfs system = {};
  fstatfs(file.get(), &system);
  if (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC) return;
  const std::optional<Path> folder = NamedCacheDir() ? NamedCacheDir() : UserCacheDir();
  if (folder && StatusOfOpen(file).st_size >= kLeastBytesToRemember) slot_ = *folder / slot;
}

std::optional<std::string> FileMemory::Recall() const try {
  if (!slot_ || FileIdentity(*slot_).empty()) return std::nullopt;
  const std::string start = FileIdentity(file_.Alias()) + " ";
  const std::string text = ReadFile(*slot_);
  if (!text.starts_with(start)) return std::nullopt;
  return text.substr(start.size());
} catch (const Error&) {
  return std::nullopt;
}

void FileMemory::Learn(const std::function<std::optional<std::string>()>& examine) const {
  const std::string identity = FileIdentity(file_.Alias());
  const bool settled = slot_ && Settle(StatusOfOpen(file_)) && NextWriteWouldShow(file_);
  const std::optional<std::string> fact = examine();
  if (fact && settled && FileIdentity(file_.Alias()) == identity) Remember(identity, *fact);
}

void FileMemory::Commit(AtomicFile& file, std::string_view fact, InputTime inputs_read) const {
  if (slot_) Backdate(file_, inputs_read);
  const struct stat before = StatusOfOpen(file_);
  const bool settled = slot_ && TimeToSettle(before).count() <= 0;
  file.Commit();
  if (!settled) return;
  const std::string identity = FileIdentity(file_.Alias());
  if (WriteTimeOf(StatusOfOpen(file_)) == WriteTimeOf(before)) Remember(identity, fact);
}

void FileMemory::Remember(const std::string& identity, std::string_view fact) const try {
  WriteFile(*slot_, (identity + " ").append(fact));
} catch (const Error&) {
  return;  // The cache folder cannot take it, which only costs time.
}

}  // namespace ingot::cli
