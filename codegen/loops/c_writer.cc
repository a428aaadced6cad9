#include "codegen/loops/c_writer.h"

#include <algorithm>
#include <cmath>

#include "support/diagnostic.h"

namespace ingot {
namespace {

bool IsAlphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string FloatLiteral(double value, DType type) {
  const std::string_view cast = type == DType::kF64 ? "(double)" : "";
  if (std::isnan(value)) return fmt::format("{}NAN", cast);
  if (std::isinf(value)) return fmt::format("({}{}INFINITY)", value < 0 ? "-" : "", cast);
  std::string digits =
      type == DType::kF32 ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  if (type == DType::kF32) digits += 'f';
  return digits[0] == '-' ? "(" + digits + ")" : digits;
}

}  // namespace

std::string FillHoles(std::string_view format, std::initializer_list<Filling> arguments) {
  std::string text;
  for (size_t i = 0; i < format.size(); ++i) {
    const char next = i + 1 < format.size() && format[i] == '$' ? format[i + 1] : '\0';
    if (next >= '0' && next <= '9' && next - '0' < arguments.size()) {
      text += arguments.begin()[format[++i] - '0'].text;
    } else if (next == '{' || (next >= 'a' && next <= 'z')) {
      const size_t start = i + (next == '{' ? 2 : 1);
      size_t end = start;
      while (end < format.size() && (IsAlphanumeric(format[end]) || format[end] == '_')) ++end;
      const std::string_view name = format.substr(start, end - start);
      const auto* filling = std::ranges::find(arguments, name, &Filling::name);
      if (filling == arguments.end())
        Fail(code::kInternal, "nothing fills ${} in {}", name, format);
      text += filling->text;
      i = next == '{' ? end : end - 1;
    } else {
      text += format[next == '$' ? ++i : i];
    }
  }
  return text;
}

void CWriter::Raw(std::string_view lines) {
  do {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (!line.empty() && line[0] != '#') text_.append(2 * depth_, ' ');
    text_.append(line).push_back('\n');
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  } while (!lines.empty());
}

void CWriter::Block(std::string_view head, const Body& body) {
  Raw(head.empty() ? "{" : std::string(head) + " {");
  ++depth_;
  body();
  --depth_;
  Raw("}");
}

void CWriter::For(std::string_view variable, std::string_view begin, std::string_view end,
                  int64_t step, const Body& body) {
  const std::string advance =
      step == 1 ? Substitute("++$0", variable) : Substitute("$0 += $1", variable, step);
  Block(Substitute("for (int32_t $0 = $1; $0 < $2; $3)", variable, begin, end, advance), body);
}

std::string_view CType(DType type) {
  constexpr std::string_view kNames[] = {"uint8_t",  "int8_t",   "uint8_t",  "int16_t",
                                         "uint16_t", "int32_t",  "uint32_t", "int64_t",
                                         "uint64_t", "uint16_t", "float",    "double"};
  return kNames[static_cast<int>(type)];
}

std::string CLiteral(const Tensor& scalar) {
  const DType type = scalar.dtype();
  if (type == DType::kF16) return fmt::format("{:#06x}", scalar.as<uint16_t>()[0]);
  if (IsFloat(type)) return FloatLiteral(scalar.ToDoubles()[0], type);
  const int64_t value = scalar.ToInts()[0];
  if (type == DType::kU64) return fmt::format("UINT64_C({})", static_cast<uint64_t>(value));
  if (type == DType::kU32) return fmt::format("{}u", value);
  if (type == DType::kI64) return value == INT64_MIN ? "INT64_MIN" : fmt::format("({}LL)", value);
  if (value == INT32_MIN) return "INT32_MIN";
  return value < 0 ? fmt::format("({})", value) : fmt::to_string(value);
}

std::string CComment(std::string_view text) {
  constexpr size_t kLongest = 120;
  // Stars could end the comment, and backslashes and trigraphs could splice lines into one that
  // does.
  constexpr std::string_view kHarmless = " _-+.,:;/()[]<>=#@'";
  std::string comment;
  for (const char c : text.substr(0, kLongest)) {
    comment += IsAlphanumeric(c) || kHarmless.find(c) != std::string_view::npos ? c : '_';
  }
  return comment;
}

std::string CIdentifierPart(std::string_view text) {
  std::string part;
  for (const char c : text) {
    if (IsAlphanumeric(c)) {
      part += c;
    } else if (!part.empty() && part.back() != '_') {
      part += '_';
    }
  }
  if (part.ends_with('_')) part.pop_back();
  return part;
}

}  // namespace ingot
