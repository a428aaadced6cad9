#include "passes/import/labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <nlohmann/json.hpp>

namespace ingot {
namespace {

std::vector<std::string> LabelsBetween(std::string_view text, char separator) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string> labels = absl::StrSplit(std::string(text), separator);
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

// Python's text for strings and whole numbers, with each in JSON's quotes.
std::string PythonAsJson(std::string_view text) {
  std::string json;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0 && c == '\\' && i + 1 < text.size()) {
      if (text[++i] != '\'') json += c;
      json += text[i];
    } else if (quote != 0 ? c == quote : c == '\'' || c == '"') {
      quote = quote != 0 ? '\0' : c;
      json += '"';
    } else if (quote == 0 && absl::ascii_isdigit(c)) {
      const size_t end = std::min(text.find_first_not_of("0123456789", i), text.size());
      json.append("\"").append(text.substr(i, end - i)).append("\"");
      i = end - 1;
    } else {
      json += c == '"' ? "\\\"" : std::string(1, c);
    }
  }
  return json;
}

}  // namespace

std::vector<std::string> LabelsOnLines(std::string_view text) { return LabelsBetween(text, '\n'); }

std::vector<std::string> LabelsInText(std::string_view text) {
  if (std::ssize(text) > kMostLabelBytes) return {};
  if (!text.starts_with('[') && !text.starts_with('{'))
    return LabelsBetween(text, text.find('\n') != std::string_view::npos ? '\n' : ',');
  const auto json = nlohmann::json::parse(PythonAsJson(text), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) return {};
  std::vector<std::string> labels(json.size());
  for (const auto& item : json.items()) {
    size_t index = 0;
    if (!absl::SimpleAtoi(item.key(), &index) || index >= labels.size() ||
        !item.value().is_string())
      return {};
    labels[index] = item.value().get<std::string>();
  }
  return labels;
}

}  // namespace ingot
