#pragma once

// Ingot replaces or deletes only what it wrote, and never a file that the same command reads.

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "support/files.h"

namespace ingot {

// The first 4 KiB of a regular file. Empty for anything else.
std::string StartOfFile(const Path& path);

// What one command may write.
class OwnFiles {
 public:
  // Whether Ingot wrote the file, which is a regular one and not empty.
  using IsOwn = std::function<bool(const Path&)>;

  void AddInput(const Path& path);
  // Whether the command reads it, under whatever name.
  bool IsInput(const Path& path) const;

  // Throws `would-overwrite` if there is a file at `path` that must stay.
  void Check(const Path& path, const IsOwn& is_own) const;
  // Check, then WriteFile.
  void Write(const Path& path, std::string_view data, const IsOwn& is_own) const;

 private:
  std::set<Path> inputs_;
};

inline constexpr char kWouldOverwrite[] = "would-overwrite";

// For output_K.npy. One in NumPy's own spelling, as release 0.1 wrote it, counts unless it lies
// among other data: it is then that data's expected output.
bool IsOwnArray(const Path& path);
// For a page that Html::AsPage made.
bool IsOwnPage(const Path& path);

}  // namespace ingot
