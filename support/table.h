#pragma once

// Tables as spreadsheets, NumPy, pandas and people save them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

using TableRow = std::vector<std::string>;

// The rows that hold anything, without comments, empty cells, quotes and padding. Cells lie between
// tabs, semicolons, bars or commas, whichever the lines have, or else between spaces. A number's
// decimal comma becomes a point. `text` has been through DecodeText.
std::vector<TableRow> SplitTable(std::string_view text);

// A decimal number, or `true` or `false` in any case.
std::optional<double> ParseCell(std::string_view cell);

// The words of each row of a table of numbers, which may be in brackets and below rows of titles.
// Throws `invalid-input` for any other word.
std::vector<TableRow> NumberRows(std::string_view text);

// Whether they hold no control character, and no byte that UTF-8 never has.
bool IsText(std::string_view bytes);
// Whether `bytes` are such a table, rather than bare elements.
bool IsNumberTable(std::string_view bytes);

}  // namespace ingot
