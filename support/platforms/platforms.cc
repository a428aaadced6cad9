#include "support/platforms/platforms.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <span>

#include "support/diagnostic.h"
#include "support/embedded.h"

namespace ingot {

std::span<const EmbeddedFile> PlatformFiles();

namespace {

// C99's, less the suffix `f`.
bool IsMathName(std::string_view word, bool is_called) {
  static const std::set<std::string_view> kMacros = {"HUGE_VAL", "HUGE_VALF", "INFINITY", "NAN"};
  static const std::set<std::string_view> kFunctions = {
      "acos",  "acosh",     "asin",  "asinh", "atan",   "atan2",   "atanh",     "cbrt",
      "ceil",  "copysign",  "cos",   "cosh",  "erf",    "erfc",    "exp",       "exp2",
      "expm1", "fabs",      "floor", "fma",   "fmax",   "fmin",    "fmod",      "frexp",
      "hypot", "isfinite",  "isinf", "isnan", "ldexp",  "llrint",  "llround",   "log",
      "log10", "log1p",     "log2",  "lrint", "lround", "modf",    "nearbyint", "nextafter",
      "pow",   "remainder", "rint",  "round", "scalbn", "signbit", "sin",       "sinh",
      "sqrt",  "tan",       "tanh",  "trunc"};
  if (!is_called) return kMacros.contains(word);
  return kFunctions.contains(word) ||
         (word.ends_with('f') && kFunctions.contains(word.substr(0, word.size() - 1)));
}

Variables VariablesOf(const PlatformLibrary& library) {
  std::string capitals = library.name;
  for (char& c : capitals) c = static_cast<char>(std::toupper(c));
  std::string pack_files;
  for (const std::string& source : library.sources)
    pack_files += fmt::format("\n        <file category=\"sourceC\" name=\"{}\"/>", source);
  return {{"name", library.name},
          {"NAME", capitals},
          // A pack's names have at most 32 characters.
          {"short_name", library.name.substr(0, 26)},
          {"sources", fmt::format("{}", fmt::join(library.sources, " "))},
          {"pack_files", pack_files},
          {"zephyr_libc", library.uses_libm ? "\n\tselect REQUIRES_FULL_LIBC" : ""}};
}

}  // namespace

std::string FillVariables(std::string_view text, const Variables& variables) {
  std::string result;
  while (!text.empty()) {
    const size_t end = text[0] == '@' ? text.find('@', 1) : std::string_view::npos;
    const auto variable = end == std::string_view::npos
                              ? variables.end()
                              : variables.find(std::string(text.substr(1, end - 1)));
    result += variable == variables.end() ? text.substr(0, 1) : variable->second;
    text.remove_prefix(variable == variables.end() ? 1 : end + 1);
  }
  return result;
}

bool UsesLibm(std::string_view source) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  while (!source.empty()) {
    size_t length = std::ranges::find_if_not(source, is_part) - source.begin();
    if (IsMathName(source.substr(0, length), source.substr(length).starts_with('('))) return true;
    if (source.starts_with("/*")) length = source.find("*/");
    source.remove_prefix(std::clamp<size_t>(length, 1, source.size()));
  }
  return false;
}

std::vector<std::string> LibraryPlatforms() {
  std::set<std::string> names;
  for (const EmbeddedFile& file : PlatformFiles())
    names.emplace(file.path.substr(0, file.path.find('/')));
  return {names.begin(), names.end()};
}

std::map<std::string, std::string> PlatformLibraryFiles(std::string_view platform,
                                                        const PlatformLibrary& library) {
  const Variables variables = VariablesOf(library);
  const std::string folder = fmt::format("{}/", platform);
  std::map<std::string, std::string> files;
  for (const EmbeddedFile& file : PlatformFiles()) {
    if (!file.path.starts_with(folder)) continue;
    files[FillVariables(file.path.substr(folder.size()), variables)] =
        FillVariables(file.text, variables);
  }
  if (!files.empty()) return files;
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("there is no kind of library '{}'", Printable(platform)),
               .hint = fmt::format("there are {}", fmt::join(LibraryPlatforms(), ", "))});
}

}  // namespace ingot
