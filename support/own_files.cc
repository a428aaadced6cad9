#include "support/own_files.h"

#include "support/diagnostic.h"
#include "support/tensor_file.h"

namespace ingot {
namespace {

// A hard link is another name, which keeps its bytes: files are replaced by renaming.
Path RealPathOf(const Path& path) {
  std::error_code error;
  Path real = std::filesystem::canonical(path, error);
  return error ? path : real;
}

}  // namespace

std::string StartOfFile(const Path& path) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return "";
  std::string start(4096, '\0');
  start.resize(ReadAt(OpenForReading(path), path, 0, start.data(), start.size()));
  return start;
}

void OwnFiles::AddInput(const Path& path) { inputs_.insert(RealPathOf(path)); }

bool OwnFiles::IsInput(const Path& path) const { return inputs_.contains(RealPathOf(path)); }

void OwnFiles::Check(const Path& path, const IsOwn& is_own) const {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) return;
  const bool is_input = IsInput(path);
  if (!is_input && (is_empty(path) || is_own(path))) return;
  throw Error({.code = kWouldOverwrite,
               .message = fmt::format("'{}' would be replaced, but {}", path.string(),
                                      is_input ? "this command reads it"
                                               : "it is not an earlier output of this command"),
               .hint = is_input ? "write to another place"
                                : "write to another place, or remove that file yourself"});
}

void OwnFiles::Write(const Path& path, std::string_view data, const IsOwn& is_own) const {
  Check(path, is_own);
  WriteFileIfChanged(path, data);
}

bool IsOwnArray(const Path& path) {
  const std::string start = StartOfFile(path);
  if (IsOwnNpy(start) || !IsNpy(start)) return IsOwnNpy(start);
  for (const auto& entry : std::filesystem::directory_iterator(absolute(path).parent_path())) {
    const Path& other = entry.path();
    const bool is_data =
        other.extension() == ".npy" || other.extension() == ".npz" || other.extension() == ".raw";
    if (is_data && !other.filename().native().starts_with("output_")) return false;
  }
  return true;
}

bool IsOwnPage(const Path& path) {
  const std::string start = StartOfFile(path);
  return start.starts_with(
             "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
             "<meta http-equiv=\"Content-Security-Policy\"") &&
         start.find("<link rel=\"icon\" href=\"data:,\">") != std::string::npos;
}

}  // namespace ingot
