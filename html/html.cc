#include "html/html.h"

#include "support/diagnostic.h"
#include "support/embedded.h"

namespace ingot {

std::span<const EmbeddedFile> HtmlAssets();

std::string Html::Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

std::string Html::AsPage(std::string_view title) const {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}</style>
<body>
{}
</body>
</html>
)",
                     kContentSecurityPolicy, Escaped(title), HtmlAssets().front().text, markup_);
}

HtmlTable::HtmlTable(std::string kinds, const std::vector<std::string_view>& headings)
    : kinds_(std::move(kinds)) {
  for (size_t i = 0; i < headings.size(); ++i) {
    head_ += Html(R"(<th class="{}">{}</th>)", ClassOf(i), headings[i]);
  }
}

std::string_view HtmlTable::ClassOf(size_t column) const {
  const char kind = kinds_.at(column);
  return kind == 'n' ? "number" : kind == 'w' ? "word" : "text";
}

void HtmlTable::AddCells(const std::vector<Html>& cells) {
  Html row;
  for (size_t i = 0; i < cells.size(); ++i) {
    row += Html(R"(<td class="{}">{}</td>)", ClassOf(i), cells[i]);
  }
  rows_ += Html("<tr>{}</tr>\n", row);
  empty_ = false;
}

Html HtmlTable::Finish(std::string_view otherwise) const {
  if (empty_) return Html("<p class=\"faint\">{}</p>\n", otherwise);
  return Html("<div class=\"scroll\"><table>\n<tr>{}</tr>\n{}</table></div>\n", head_, rows_);
}

Html HeadlineFigures(const std::vector<std::pair<std::string, std::string_view>>& figures) {
  Html cards;
  for (const auto& [value, caption] : figures) {
    cards += Html("<div><b>{}</b>{}</div>", value, caption);
  }
  return Html("<div class=\"figures\">{}</div>\n", cards);
}

std::string WithSeparators(int64_t number) {
  std::string digits = std::to_string(number);
  const int first = number < 0 ? 1 : 0;
  for (int end = static_cast<int>(digits.size()) - 3; end > first; end -= 3)
    digits.insert(end, ",");
  return digits;
}

}  // namespace ingot
