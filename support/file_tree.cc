#include "support/file_tree.h"

#include "support/text.h"

namespace ingot {

const FileTree& FileTree::Local() {
  static const FileTree kLocal;
  return kLocal;
}

FileTree::Kind FileTree::KindOf(const Path& path) const {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  return is_directory(status) ? Kind::kFolder : exists(status) ? Kind::kFile : Kind::kMissing;
}

std::vector<Path> FileTree::Entries(const Path& folder) const {
  std::error_code error;
  std::vector<Path> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    entries.push_back(entry.path());
  }
  if (error) FailOnFile("list", folder, error.value());
  return entries;
}

std::string FileTree::Text(const Path& file) const { return ReadTextFile(file); }

}  // namespace ingot
