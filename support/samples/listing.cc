#include "support/samples/listing.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>

#include "support/diagnostic.h"
#include "support/table.h"
#include "support/text.h"

namespace ingot {
namespace {

constexpr std::string_view kDigits = "0123456789";
// Unreadable files are listed too, so that they are refused by name instead of being passed over.
constexpr std::pair<DataKind, std::string_view> kDataExtensions[] = {
    {DataKind::kPicture, " .png .jpg .jpeg .jpe .jfif .pjpeg .bmp .dib .webp .pgm .ppm .pnm "},
    {DataKind::kSound, " .wav .wave "},
    {DataKind::kArray, " .npy .npz "},
    {DataKind::kRaw, " .raw .bin "},
    {DataKind::kTable, " .csv .tsv .txt "},
    {DataKind::kUnreadable,
     " .gif .tif .tiff .heic .heif .avif .jxl .jp2 .tga .pbm .flac .mp3 .ogg .opus .m4a "}};

// Without hidden ones, in natural order.
std::vector<Path> EntriesOf(const FileTree& tree, const Path& folder) {
  std::vector<Path> entries = tree.Entries(folder);
  std::erase_if(entries, [](const Path& entry) {
    return entry.filename().native().starts_with('.') || entry.filename() == "__MACOSX";
  });
  std::sort(entries.begin(), entries.end(), [](const Path& a, const Path& b) {
    return NaturalLess(a.filename().native(), b.filename().native());
  });
  return entries;
}

// Tables count only if `with_tables`, and if they are alone: beside other data, they are its labels
// or notes.
std::vector<Path> DataFilesIn(const FileTree& tree, const Path& folder, SampleRole role,
                              bool with_tables) {
  std::vector<Path> files, tables;
  for (const Path& path : EntriesOf(tree, folder)) {
    const DataKind kind = DataKindOf(path);
    if (kind == DataKind::kOther || tree.IsFolder(path)) continue;
    (kind == DataKind::kTable ? tables : files).push_back(path);
  }
  if (files.empty() && with_tables) files = tables;
  const auto starts = [](std::string_view prefix) {
    return [prefix](const Path& path) { return path.filename().native().starts_with(prefix); };
  };
  const bool inputs = role == SampleRole::kInput;
  if (std::any_of(files.begin(), files.end(), starts(inputs ? "input_" : "output_"))) {
    std::erase_if(files, starts(inputs ? "output_" : "input_"));
  }
  return files;
}

// S, for a file that is named input_S_K or output_S_K with numbers S and K.
std::optional<std::string> SampleNumber(const Path& file) {
  const std::string stem = file.stem();
  const size_t first = stem.find('_') + 1, last = stem.find_last_not_of(kDigits);
  const bool numbered = (stem.starts_with("input_") || stem.starts_with("output_")) &&
                        last > first && last + 1 < stem.size() && stem[last] == '_' &&
                        stem.find_first_not_of(kDigits, first) == last;
  return numbered ? std::optional(stem.substr(first, last - first)) : std::nullopt;
}

// The words of each line that has any, but for comments. Spaces between double quotes are part
// of a word.
std::vector<std::vector<std::string>> WordsByLine(std::string_view text) {
  std::vector<std::vector<std::string>> lines;
  for (const std::string_view line : SplitLines(text)) {
    std::vector<std::string> words(1);
    bool quoted = false;
    for (const char letter : line) {
      if (letter == '"') {
        quoted = !quoted;
      } else if (quoted || std::isspace(letter & 0xff) == 0) {
        words.back() += letter;
      } else {
        words.emplace_back();
      }
    }
    std::erase(words, "");
    if (!words.empty() && words[0][0] != '#' && words[0][0] != '%') lines.push_back(words);
  }
  return lines;
}

std::vector<ListedSample> SamplesOfList(const FileTree& tree, const Path& list) {
  std::vector<ListedSample> samples;
  std::set<std::string> names;
  for (std::vector<std::string>& words : WordsByLine(tree.Text(list))) {
    // As `ls` writes a name with spaces.
    const std::string whole = fmt::format("{}", fmt::join(words, " "));
    if (words.size() > 1 && tree.IsFile(list.parent_path() / whole)) words = {whole};
    ListedSample& sample = samples.emplace_back();
    for (const std::string& word : words) {
      const size_t mark = word.find(":=");
      const bool named = mark != std::string::npos;
      sample.files.push_back({list.parent_path() / (named ? word.substr(mark + 2) : word),
                              named ? word.substr(0, mark) : ""});
    }
    const Path& first = sample.files[0].path;
    sample.name = SampleNumber(first).value_or(first.stem());
    // A list may name a file twice, or equal names in different folders.
    if (!IsPlainRelativePath(sample.name)) sample.name = "sample";
    while (!names.insert(sample.name).second) sample.name += fmt::format("_{}", samples.size());
  }
  return samples;
}

std::vector<ListedSample> SamplesOfFolder(const FileTree& tree, const Path& folder, SampleRole role,
                                          bool with_tables) {
  std::vector<ListedSample> samples;
  std::map<std::string, size_t> by_name;
  for (const Path& file : DataFilesIn(tree, folder, role, with_tables)) {
    const std::optional<std::string> number = SampleNumber(file);
    const auto [found, fresh] = by_name.emplace(number.value_or(file.stem()), samples.size());
    if (fresh) samples.push_back({found->first});
    if (!fresh && !number) {
      Fail(code::kInvalidInput, "'{}' and '{}' are two samples of one name: rename or remove one",
           samples[found->second].files[0].path.string(), file.string());
    }
    samples[found->second].files.push_back({file});
  }
  if (!samples.empty()) return samples;
  for (const Path& entry : EntriesOf(tree, folder)) {
    if (!tree.IsFolder(entry)) continue;
    ListedSample sample{entry.filename()};
    for (const Path& file : DataFilesIn(tree, entry, role, with_tables))
      sample.files.push_back({file});
    if (!sample.files.empty()) samples.push_back(std::move(sample));
  }
  return samples;
}

}  // namespace

DataKind DataKindOf(const Path& file) {
  const std::string extension = " " + LowerCase(file.extension().native()) + " ";
  for (const auto& [kind, extensions] : kDataExtensions) {
    if (extensions.find(extension) != std::string_view::npos) return kind;
  }
  return DataKind::kOther;
}

std::vector<ListedSample> ListSamples(const Path& path, SampleRole role, const FileTree& tree) {
  if (tree.KindOf(path) == FileTree::Kind::kMissing) FailOnFile("read", path, ENOENT);
  std::vector<ListedSample> samples;
  const Path list = path / (role == SampleRole::kInput ? "input_list.txt" : "output_list.txt");
  if (tree.IsFolder(path)) {
    samples =
        tree.IsFile(list) ? SamplesOfList(tree, list) : SamplesOfFolder(tree, path, role, false);
    if (samples.empty() && !tree.IsFile(list)) samples = SamplesOfFolder(tree, path, role, true);
  } else if (LowerCase(path.extension().native()) == ".txt" && !IsNumberTable(tree.Text(path))) {
    samples = SamplesOfList(tree, path);
  } else {
    samples = {{path.stem(), {{path}}}};
  }
  if (!samples.empty()) return samples;
  throw Error({.code = code::kInvalidInput,
               .message = fmt::format("'{}' holds no samples", path.string()),
               .hint = "samples are pictures, and .wav, .npy, .npz, .csv, .raw or .bin files"});
}

bool NaturalLess(std::string_view a, std::string_view b) {
  // Each run of digits becomes its length and its significant digits.
  const auto key = [](std::string_view text) {
    std::string result;
    for (size_t at = 0; at < text.size();) {
      const size_t end = std::min(text.find_first_not_of(kDigits, at), text.size());
      if (end == at) {
        result += text[at++];
        continue;
      }
      at = std::min(text.find_first_not_of('0', at), end);
      result += fmt::format("{:04}{}", end - at, text.substr(at, end - at));
      at = end;
    }
    return result;
  };
  return std::pair(key(a), a) < std::pair(key(b), b);
}

}  // namespace ingot
