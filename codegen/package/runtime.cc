#include "codegen/package/runtime.h"

#include <functional>
#include <map>
#include <unordered_map>
#include <utility>

#include "codegen/loops/c_writer.h"
#include "support/cores.h"
#include "support/embedded.h"

namespace ingot {

std::span<const EmbeddedFile> RuntimeFiles();

namespace {

// Those that the runtime may define.
void ForEachIdentifier(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const auto is_part = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  for (size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && is_part(text[end])) ++end;
    const std::string_view name = text.substr(start, end - start);
    if (name.starts_with("ingot_") || name.starts_with("INGOT_")) visit(name);
  }
}

using SectionsByName = std::unordered_map<std::string_view, std::string_view>;

// By instruction set, with the portable ones under the empty name.
std::map<std::string_view, SectionsByName> ReadSections() {
  constexpr std::string_view kMarker = "\n//: ";
  std::map<std::string_view, SectionsByName> all;
  for (const EmbeddedFile& file : RuntimeFiles()) {
    const std::string_view text = file.text, path = file.path;
    SectionsByName& sections = all[path.starts_with("isa/") ? path.substr(4, path.size() - 6) : ""];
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
  return all;
}

const SectionsByName& RuntimeSections(std::string_view isa = "") {
  static const std::map<std::string_view, SectionsByName> kSections = ReadSections();
  return kSections.at(isa);
}

// Empty if none of `files` provides `name`.
std::string_view FindSection(std::span<const std::string_view> files, std::string_view name) {
  for (const std::string_view file : files) {
    const SectionsByName& sections = RuntimeSections(file);
    if (const auto found = sections.find(name); found != sections.end()) return found->second;
  }
  return {};
}

// Drops the `static` of the routine `name`, and returns where its head is; or npos if there is
// none.
size_t MakeExternal(std::string& text, std::string_view name) {
  constexpr std::string_view kStatic = "static ";
  const size_t head = text.find("\nstatic void " + std::string(name) + "(");
  if (head != std::string::npos) text.erase(head + 1, kStatic.size());
  return head;
}

std::string WithRoutinesDeclared(std::string_view section, std::set<std::string>& routines) {
  std::string text(section);
  for (const auto& [name, provider] : RuntimeSections()) {
    if (provider.data() != section.data()) continue;
    const size_t head = MakeExternal(text, name);
    if (head == std::string::npos) continue;
    const size_t body = text.find(" {\n", head);
    text.replace(body, text.find("\n}", body) + 2 - body, ";");
    routines.emplace(name);
  }
  return text;
}

}  // namespace

std::string RuntimeLinker::Exporting(std::string_view name) {
  std::string text = RuntimeLinker().SectionsFor(name);
  MakeExternal(text, name);
  return text;
}

std::string RuntimeLinker::UnitMacros() {
  if (!unit_ || std::exchange(gave_unit_macros_, true)) return "";
  return Substitute(R"(
#define INGOT_LANES $lanes
#define INGOT_SPLITS_WORDS $splits
#define INGOT_UNSIGNED_BYTES $unsigned
#if $built_if
#define INGOT_NATIVE
#endif
)",
                    "lanes"_a = unit_->lanes, "splits"_a = +unit_->splits_words,
                    "unsigned"_a = +unit_->unsigned_bytes, "built_if"_a = unit_->built_if);
}

std::string RuntimeLinker::SectionsFor(std::string_view code) {
  constexpr std::string_view kPortableFiles[] = {""};
  std::string text;
  ForEachIdentifier(code, [&](std::string_view name) {
    if (name == "INGOT_LANES") text += UnitMacros();
    const std::string_view portable = FindSection(kPortableFiles, name);
    const std::string_view native = unit_ ? FindSection(unit_->files, name) : "";
    const std::string_view either = portable.empty() ? native : portable;
    if (either.empty() || !given_.insert(either.data()).second) return;
    text += SectionsFor(portable);
    if (native.empty()) {
      text += routines_ ? WithRoutinesDeclared(portable, *routines_) : portable;
      return;
    }
    text += UnitMacros();
    text += SectionsFor(native);
    text.append("\n#ifdef INGOT_NATIVE").append(native);
    text.append(portable.empty() ? "" : "#else").append(portable).append("#endif\n");
  });
  return text;
}

}  // namespace ingot
