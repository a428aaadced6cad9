#include "support/diagnostic.h"

namespace ingot {
namespace {

// The length of the printable UTF-8 character that starts `text`, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf8   ? 0
                        : lead >= 0xf0 ? 4
                        : lead >= 0xe0 ? 3
                        : lead >= 0xc0 ? 2
                                       : 0;
  if (length == 0 || length > text.size()) return 0;
  char32_t point = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    point = point << 6 | (text[i] & 0x3f);
  }
  constexpr char32_t kLeast[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point < 0xe000;
  return point >= kLeast[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

void FailWith(std::string_view code, fmt::string_view format, fmt::format_args args) {
  throw Error(Diagnostic{.code = std::string(code), .message = fmt::vformat(format, args)});
}

std::string_view SeverityName(Severity severity) {
  constexpr std::string_view kNames[] = {"error", "warning", "note"};
  return kNames[static_cast<int>(severity)];
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string Render(const Diagnostic& diagnostic, std::string_view subject) {
  std::string text;
  if (!subject.empty()) text += Printable(subject) + ": ";
  if (!diagnostic.node.empty()) text += Printable(diagnostic.node) + ": ";
  text += fmt::format("{}[{}]: {}\n", SeverityName(diagnostic.severity), diagnostic.code,
                      Printable(diagnostic.message));
  for (const std::string& note : diagnostic.notes) text += "  note: " + Printable(note) + "\n";
  if (!diagnostic.hint.empty()) text += "  hint: " + Printable(diagnostic.hint) + "\n";
  return text;
}

}  // namespace ingot
