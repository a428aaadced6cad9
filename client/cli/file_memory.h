#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace ingot::cli {

// When a compile first looked at its inputs.
using InputTime = std::chrono::steady_clock::time_point;

// Whether a program has the file open or mapped for writing. False where the kernel will not say.
bool IsOpenForWriting(const Path& path);

// Remembers a fact about a large file's bytes in the cache folder, by device, inode, size and
// times. Like Git, it distrusts a file that was written so lately that another write could still
// get the same times. Nor does it remember one that a program has mapped.
class FileMemory {
 public:
  // `slot` is relative to the cache folder, and the newest fact takes it: nothing to clean up.
  // `file` must outlive this.
  FileMemory(const FileDescriptor& file, const Path& slot);

  std::optional<std::string> Recall() const;
  // Calls `examine`, which reads the file, and remembers any fact that it gives.
  void Learn(const std::function<std::optional<std::string>()>& examine) const;
  // Puts `file`, which is this one, in place, and remembers `fact`.
  void Commit(AtomicFile& file, std::string_view fact, InputTime inputs_read) const;

 private:
  void Remember(const std::string& identity, std::string_view fact) const;

  const FileDescriptor& file_;
  std::optional<Path> slot_;
};

}  // namespace ingot::cli
