#include "client/cli/local_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "client/cli/chunk_memory.h"
#include "support/diagnostic.h"
#include "support/locations.h"
#include "support/side_hasher.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

FileMemory DigestMemoryOf(const FileDescriptor& file) {
  constexpr uint64_t kSlots = 4093;
  struct stat status = {};
  fstat(file.get(), &status);
  return {file, fmt::format("digests-2/{}", (status.st_ino + status.st_dev) % kSlots)};
}

}  // namespace

FileSummary SummarizeFile(const Path& path, bool trust_memory) {
  const FileDescriptor file = OpenForReading(path);
  const FileMemory memory = DigestMemoryOf(file);
  const uint64_t size = std::filesystem::file_size(file.Alias());
  if (const auto digest = Digest::FromHex(trust_memory ? memory.Recall().value_or("") : "")) {
    return {*digest, size};
  }

  FileSummary summary;
  memory.Learn([&] {
    // A large file that is new will be sent, so it is divided while it is hashed.
    SideHasher hasher;
    Chunker chunker;
    ReadPieces(file, path, 0, std::filesystem::file_size(file.Alias()),
               [&](std::string_view piece) {
                 hasher.Update(piece);
                 if (size >= kLeastBytesToKeepChunks) chunker.Update(piece);
                 summary.size += piece.size();
               });
    summary.digest = hasher.Finish();
    RememberChunks(summary.digest, chunker.Finish());
    return summary.digest.Hex();
  });
  return summary;
}

void CommitAndRemember(AtomicFile& file, const FileSummary& summary, InputTime inputs_read) {
  DigestMemoryOf(file.descriptor()).Commit(file, summary.digest.Hex(), inputs_read);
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
  first_read_ = InputTime::clock::now();
  identities_.clear();
  being_written_.clear();
  by_digest_.clear();
}

}  // namespace ingot::cli
