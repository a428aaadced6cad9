#include "codegen/package/runtime.h"

#include <functional>
#include <unordered_map>

#include "support/embedded.h"

namespace ingot {

std::span<const EmbeddedFile> RuntimeFiles();

namespace {

void ForEachIdentifier(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const auto is_part = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  for (size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && is_part(text[end])) ++end;
    if (end > start) visit(text.substr(start, end - start));
  }
}

using SectionsByName = std::unordered_map<std::string_view, std::string_view>;

SectionsByName ReadSections() {
  constexpr std::string_view kMarker = "\n//: ";
  SectionsByName sections;
  for (const EmbeddedFile& file : RuntimeFiles()) {
    const std::string_view text = file.text;
    size_t start = text.starts_with(kMarker.substr(1)) ? 0 : text.find(kMarker);
    while (start != std::string_view::npos) {
      // The formatter may have wrapped a long list of names over several marker lines.
      size_t names_end = text.find('\n', start + 1);
      while (text.substr(names_end).starts_with(kMarker))
        names_end = text.find('\n', names_end + 1);
      const size_t end = text.find(kMarker, names_end);
      ForEachIdentifier(text.substr(start, names_end - start), [&](std::string_view name) {
        sections[name] = text.substr(names_end, end - names_end);
      });
      start = end;
    }
  }
  return sections;
}

}  // namespace

std::string RuntimeLinker::SectionsFor(std::string_view code) {
  static const SectionsByName kSections = ReadSections();
  std::string text;
  ForEachIdentifier(code, [&](std::string_view name) {
    const auto section = kSections.find(name);
    if (section == kSections.end() || !given_.insert(section->second.data()).second) return;
    text += SectionsFor(section->second);
    text += section->second;
  });
  return text;
}

}  // namespace ingot
