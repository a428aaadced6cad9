#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "client/cli/file_memory.h"
#include "client/commands/job.h"
#include "support/digest.h"
#include "support/files.h"
#include "wire/transfer.h"

namespace ingot::cli {

struct FileSummary {
  Digest digest;
  uint64_t size = 0;
};

// The digest of a regular file. Those of large files are remembered: see FileMemory.
FileSummary SummarizeFile(const Path& path, bool trust_memory = true);

// Puts `file` in place, and remembers that it has this summary.
void CommitAndRemember(AtomicFile& file, const FileSummary& summary, InputTime inputs_read);

// Reads ranges of the file at `path`, as it is when this is called.
ReadRange ReaderOf(const Path& path);

// The files that one request names, which the daemon may then ask for.
class LocalFiles final : public JobFiles {
 public:
  // A pipe is read into memory, once.
  v1::File Add(const Path& path) override;
  void DependOn(const Path& path) override;
  // Nothing if there is no such file.
  std::optional<v1::File> AddIfPresent(const Path& path);

  // Throws if no file that was added has this digest.
  wire::OfferedFile Offer(const std::string& sha256) const;

  // Every path that was asked for, with its FileIdentity at that time: empty if it was missing.
  const std::map<Path, std::string>& identities() const { return identities_; }
  // Those of them that exist.
  std::vector<Path> paths() const;
  // Also true once a writer has closed one, since it may have written through a memory map.
  bool AnyChanged() const;

  InputTime first_read() const { return first_read_; }

  // Forgets the files, for another attempt. `distrust` has their digests computed anew.
  void Clear(bool distrust = false);

 private:
  bool trust_memory_ = true;
  InputTime first_read_ = InputTime::clock::now();
  std::map<Path, std::string> identities_;
  std::set<Path> being_written_;
  std::map<std::string, std::pair<Path, uint64_t>> by_digest_;
  std::map<Path, Bytes> pipes_;
};

}  // namespace ingot::cli
