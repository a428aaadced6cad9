#include "client/commands/depfile.h"

#include <algorithm>

#include "support/diagnostic.h"
#include "support/text.h"

namespace ingot::cli {
namespace {

std::string EscapeForMake(const Path& path) {
  std::string text = path.native().starts_with('~') ? "./" : "";
  size_t backslashes = 0;
  for (const char letter : path.string()) {
    if (letter == '\n') Fail(code::kInvalidOption, "a depfile cannot name '{}'", path.string());
    if (letter == ' ' || letter == '\t') text.append(backslashes + 1, '\\');
    if (std::string_view("#:|*?[").find(letter) != std::string_view::npos) text += '\\';
    if (letter == ';') text += R"(\\\)";  // Make looks for a recipe twice.
    if (letter == '$') text += '$';
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text;
}

// Before the colon, Make takes these for a variable's definition, a pattern or a recipe.
std::string EscapeTarget(const Path& path, bool for_make) {
  std::string text;
  for (const char letter : EscapeForMake(path)) {
    if (for_make && letter == '%') text += '\\';
    text += for_make && letter == '=' ? "$(strip =)" : std::string(1, letter);
  }
  return text;
}

}  // namespace

std::string FormatDepfile(const std::vector<Path>& targets, const std::set<Path>& prerequisites,
                          const Path& anchor, bool for_make) {
  std::vector<std::string> before, after;
  for (const Path& path : targets) before.push_back(EscapeTarget(path, for_make));
  for (const Path& path : prerequisites) after.push_back(EscapeForMake(path));
  // With an equals sign in one of its first two words, Make takes the rule for a definition.
  const auto is_plain = [](const std::string& word) { return word.find('=') == word.npos; };
  if (!std::ranges::all_of(after, is_plain)) after.insert(after.begin(), EscapeForMake(anchor));

  std::string rule =
      fmt::format("{}: \\\n  {}\n", fmt::join(before, " "), fmt::join(after, " \\\n  "));
  // Empty rules, so that Make goes on when a file that is no longer needed has been deleted.
  for (const Path& path : prerequisites) {
    if (path.native().find_first_of(for_make ? ";|" : ";|=%") != std::string::npos) continue;
    rule += EscapeTarget(path, for_make) + ":\n";
  }
  return rule;
}

bool IsOwnDepfile(const Path& path) {
  const std::string text = ReadFile(path);
  const std::vector<std::string_view> lines = SplitLines(text);
  return lines[0].ends_with(": \\") &&
         std::all_of(lines.begin() + 1, lines.end(), [](std::string_view line) {
           return line.starts_with("  ") || line.ends_with(':');
         });
}

}  // namespace ingot::cli
