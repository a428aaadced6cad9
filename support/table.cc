#include "support/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/diagnostic.h"
#include "support/text.h"

namespace ingot {
namespace {

// The parts of `line` between any of `separators`, except those in double quotes.
TableRow CellsOf(std::string_view line, std::string_view separators) {
  TableRow cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && separators.find(letter) != std::string_view::npos) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  for (std::string& cell : cells) {
    cell.erase(cell.find_last_not_of(" \t") + 1);
    cell.erase(0, cell.find_first_not_of(" \t"));
  }
  return cells;
}

std::string_view SeparatorOf(const std::vector<std::string_view>& lines) {
  for (const std::string_view separator : {";", "\t", "|", ","}) {
    const auto has_it = [&](std::string_view line) { return CellsOf(line, separator).size() > 1; };
    // Titles may outnumber the rows, but are never last.
    if (2 * std::ranges::count_if(lines, has_it) > std::ssize(lines) || has_it(lines.back())) {
      return separator;
    }
  }
  return " \t";
}

// The rows of numbers, or else the first word that has no place among them.
std::pair<std::vector<TableRow>, std::string> ScanNumbers(std::string_view text) {
  std::vector<TableRow> rows;
  std::string stray;
  const std::vector<TableRow> table = SplitTable(text);
  for (const TableRow& cells : table) {
    TableRow words = CellsOf(fmt::format("{}", fmt::join(cells, " ")), " \t,[]");
    std::erase(words, "");
    const auto is_number = [](const std::string& word) { return ParseCell(word).has_value(); };
    const auto other = std::ranges::find_if_not(words, is_number);
    if (other != words.end()) {
      stray = *other;
      // A first row that looks like the last is data with a mistake in it, not a title.
      const bool is_title =
          std::ranges::none_of(cells, is_number) || cells.size() < table.back().size();
      if (!rows.empty() || !is_title) return {{}, stray};
    } else if (!words.empty()) {
      rows.push_back(std::move(words));
    }
  }
  return {rows, stray};
}

}  // namespace

std::vector<TableRow> SplitTable(std::string_view text) {
  std::string unified(text);
  std::ranges::replace(unified, '\r', '\n');
  std::vector<std::string_view> lines = SplitLines(unified);
  std::erase_if(lines, [](std::string_view line) {
    const size_t first = line.find_first_not_of(" \t,;|\"\x1a");
    if (first == std::string_view::npos || line.starts_with("sep=")) return true;
    // A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
    const std::string_view word = line.substr(first, line.find_first_of(" \t,;|\"", first) - first);
    return word.starts_with('%') || (word.starts_with('#') && word != "#N/A" &&
                                     !word.ends_with('!') && !word.ends_with('?'));
  });
  if (lines.empty()) return {};
  const std::string_view separator = SeparatorOf(lines);
  std::vector<TableRow> rows;
  for (const std::string_view line : lines) {
    TableRow& cells = rows.emplace_back(CellsOf(line, separator));
    std::erase(cells, "");
    for (std::string& cell : cells) {
      std::string pointed = cell;
      std::ranges::replace(pointed, ',', '.');
      // 1,234 may be a thousand, except where semicolons show that commas are decimal.
      const size_t comma = cell.find(',');
      const bool is_ambiguous = separator != ";" && comma + 4 == cell.size() &&
                                std::abs(ParseCell(pointed).value_or(0)) >= 1;
      if (ParseCell(pointed) && !is_ambiguous) cell = std::move(pointed);
    }
  }
  return rows;
}

std::optional<double> ParseCell(std::string_view cell) {
  if (const std::string word = LowerCase(cell); word == "true" || word == "false") {
    return word == "true" ? 1 : 0;
  }
  if (cell.starts_with('+')) cell.remove_prefix(1);
  double value = 0;
  const char* begin = cell.data();
  const auto [end, error] = std::from_chars(begin, begin + cell.size(), value);
  if (error != std::errc() || end != begin + cell.size()) return std::nullopt;
  return value;
}

std::vector<TableRow> NumberRows(std::string_view text) {
  auto [rows, stray] = ScanNumbers(text);
  if (!rows.empty()) return std::move(rows);
  if (stray.empty()) Fail(code::kInvalidInput, "it holds no numbers");
  Fail(code::kInvalidInput, "'{}' is not a number", Excerpt(stray, 60));
}

bool IsText(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte >= 0xf8 || (byte < ' ' && c != '\t' && c != '\r' && c != '\n');
  });
}

bool IsNumberTable(std::string_view bytes) {
  // A few elements could pass for digits, but hardly for a line of them.
  if (!IsText(bytes) || bytes.find_first_of(",; \n") == bytes.npos) return false;
  return !ScanNumbers(DecodeText(bytes, "")).first.empty();
}

}  // namespace ingot
