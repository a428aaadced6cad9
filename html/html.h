#pragma once

// Self-contained pages, with no scripts. Markup comes only from literals, and every string that is
// put into one is escaped, so a model's names stay text whatever they hold.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace ingot {

class Html {
 public:
  // Known when the program is compiled.
  struct Literal {
    consteval Literal(const char* characters)
        : text(characters) {}  // NOLINT: meant to be implicit.
    const char* text;
  };

  Html() = default;
  // `markup` is an fmt format. Arguments are numbers, other Html, or text to escape.
  template <typename... Args>
  explicit Html(Literal markup, const Args&... args)
      : markup_(fmt::format(fmt::runtime(markup.text), Escaped(args)...)) {}

  Html& operator+=(const Html& other) {
    markup_ += other.markup_;
    return *this;
  }

  // The whole file, with this as its body.
  std::string AsPage(std::string_view title) const;

 private:
  static std::string Escaped(std::string_view text);
  static std::string_view Escaped(const Html& html) { return html.markup_; }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static Number Escaped(Number number) {
    return number;
  }

  std::string markup_;
};

// Forbids whatever a page of ours never does.
inline constexpr char kContentSecurityPolicy[] =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; "
    "base-uri 'none'";

class HtmlTable {
 public:
  // `kinds` has a letter per column: 't' for text that wraps, 'w' for words that do not, and 'n'
  // for numbers.
  HtmlTable(std::string kinds, const std::vector<std::string_view>& headings);

  template <typename... Cells>
  void AddRow(const Cells&... cells) {
    AddCells({Html("{}", cells)...});
  }
  // With no rows, `otherwise` stands in the table's place.
  Html Finish(std::string_view otherwise) const;

 private:
  void AddCells(const std::vector<Html>& cells);
  std::string_view ClassOf(size_t column) const;

  std::string kinds_;
  Html head_;
  Html rows_;
  bool empty_ = true;
};

// A row of cards, each a value over its caption.
Html HeadlineFigures(const std::vector<std::pair<std::string, std::string_view>>& figures);

// Such as "1,234,567".
std::string WithSeparators(int64_t number);

}  // namespace ingot
