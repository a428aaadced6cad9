#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace ingot {

// The files that a command line names. By default they are this machine's.
class FileTree {
 public:
  enum class Kind { kMissing, kFile, kFolder };

  virtual ~FileTree() = default;
  static const FileTree& Local();

  // Follows links. A pipe is a file.
  virtual Kind KindOf(const Path& path) const;
  // In no order, each with `folder` in front.
  virtual std::vector<Path> Entries(const Path& folder) const;
  // For a manifest or a list: as DecodeText gives it.
  virtual std::string Text(const Path& file) const;

  bool IsFile(const Path& path) const { return KindOf(path) == Kind::kFile; }
  bool IsFolder(const Path& path) const { return KindOf(path) == Kind::kFolder; }
};

}  // namespace ingot
