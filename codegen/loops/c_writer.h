#pragma once

#include <fmt/format.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "support/tensor.h"

namespace ingot {

// What fills a hole of a format: `"rows"_a = 4`, or a bare value.
struct Filling {
  template <typename T>
  Filling(const T& value, std::string_view hole = {}) : name(hole), text(fmt::to_string(value)) {}

  std::string_view name;
  std::string text;
};
struct HoleName {
  template <typename T>
  Filling operator=(const T& value) const {  // NOLINT(misc-unconventional-assign-operator)
    return {value, name};
  }
  std::string_view name;
};
constexpr HoleName operator""_a(const char* name, size_t size) { return {{name, size}}; }

// `format` with each hole replaced by its argument: $rows, or ${rows} before a letter. $0 to $9 go
// by position, which suits a format with one hole. $$ gives $, and braces need no escaping.
std::string FillHoles(std::string_view format, std::initializer_list<Filling> arguments);
template <typename... Args>
std::string Substitute(std::string_view format, const Args&... arguments) {
  return FillHoles(format, {Filling(arguments)...});
}

// Writes C line by line. It owns braces and indentation; each format is a whole line, for
// Substitute.
class CWriter {
 public:
  using Body = std::function<void()>;

  // `depth` 1 suits the body of a function.
  explicit CWriter(int depth = 1) : depth_(depth) {}

  template <typename... Args>
  void Line(std::string_view format, const Args&... arguments) {
    Raw(Substitute(format, arguments...));
  }
  // The line `count` times, with $i, which is also $0, counting from zero.
  template <typename... Args>
  void Unroll(int64_t count, std::string_view format, const Args&... arguments) {
    for (int64_t i = 0; i < count; ++i) Line(format, "i"_a = i, arguments...);
  }
  // Adds lines as they are, indented. Preprocessor lines stay at the margin.
  void Raw(std::string_view lines);

  // `head {`, the body, `}`.
  void Block(std::string_view head, const Body& body);
  // Counts an int32_t `variable` from `begin` up to `end`.
  void For(std::string_view variable, std::string_view begin, std::string_view end, int64_t step,
           const Body& body);
  void For(std::string_view variable, int64_t count, const Body& body) {
    For(variable, "0", std::to_string(count), 1, body);
  }

  const std::string& text() const { return text_; }

 private:
  int depth_;
  std::string text_;
};

// The C type that stores `type`: uint8_t for bool, and uint16_t for float16.
std::string_view CType(DType type);

// An exact C expression for a tensor of one element.
std::string CLiteral(const Tensor& scalar);

// `text` made harmless inside a C comment.
std::string CComment(std::string_view text);

// `text` as part of a C identifier: runs of other characters become one underscore.
std::string CIdentifierPart(std::string_view text);

}  // namespace ingot
