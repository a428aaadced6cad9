#include "support/units.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

namespace ingot {

constexpr std::string_view kSizePrefixes = "KMGT";

std::optional<int64_t> ParseByteSize(std::string_view text) {
  double value = 0;
  const auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;

  std::string unit(rest, std::to_address(text.end()));
  for (char& letter : unit) letter = static_cast<char>(std::toupper(letter & 0xff));
  if (unit.empty() || unit == "B") {
    if (value != std::floor(value)) return std::nullopt;
  } else {
    const size_t power = kSizePrefixes.find(unit[0]);
    const std::string tail = unit.substr(1);
    if (power == std::string_view::npos) return std::nullopt;
    if (!tail.empty() && tail != "B" && tail != "IB") return std::nullopt;
    value = std::ldexp(value, 10 * static_cast<int>(power + 1));
  }
  if (value >= 0 && value < 0x1p62) return static_cast<int64_t>(value);
  return std::nullopt;
}

std::string FormatByteSize(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  size_t power = 0;
  for (; value >= 1024 && power + 1 < kSizePrefixes.size(); ++power) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, kSizePrefixes[power]);
}

}  // namespace ingot
