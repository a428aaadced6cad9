#include "support/text.h"

#include <algorithm>

#include "support/diagnostic.h"

namespace ingot {

std::string DecodeText(std::string_view bytes, std::string_view name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw Error({.code = code::kInvalidInput,
                 .message = fmt::format("'{}' is in UTF-16", Printable(name)),
                 .hint = "save it as UTF-8"});
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text;
  text.reserve(bytes.size());
  for (size_t end = bytes.find("\r\n"); end != std::string_view::npos; end = bytes.find("\r\n")) {
    text += bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
  }
  text += bytes;
  return text;
}

std::string ReadTextFile(const Path& path) { return DecodeText(ReadFile(path), path.string()); }

std::vector<std::string_view> SplitLines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
  }
  return lines;
}

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string Excerpt(std::string_view text, size_t limit) {
  constexpr std::string_view kDots = "...";
  if (text.size() <= limit) return Printable(text);
  size_t end = limit - std::min(limit, kDots.size());
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return Printable(text.substr(0, end)).append(kDots);
}

}  // namespace ingot
