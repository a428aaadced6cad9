#include "devices/microtvm/base85.h"

#include <cstdint>

#include "support/diagnostic.h"

namespace ingot::microtvm {
namespace {

constexpr std::string_view kBase85Digits =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

}  // namespace

std::string EncodeBase85(std::string_view bytes) {
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 4) {
    const std::string_view group = bytes.substr(start, 4);
    uint32_t word = 0;
    for (size_t i = 0; i < 4; ++i) word = word << 8 | (i < group.size() ? uint8_t(group[i]) : 0);
    char digits[5];
    for (int i = 4; i >= 0; --i, word /= 85) digits[i] = kBase85Digits[word % 85];
    text.append(digits, group.size() + 1);
  }
  return text;
}

std::string DecodeBase85(std::string_view text) {
  std::string bytes;
  for (size_t start = 0; start < text.size(); start += 5) {
    const std::string_view group = text.substr(start, 5);
    uint64_t word = 0;
    for (size_t i = 0; i < 5; ++i) {
      const size_t digit = i < group.size() ? kBase85Digits.find(group[i]) : 84;
      if (digit == std::string_view::npos) Fail(code::kInvalidInput, "the data is not base 85");
      word = word * 85 + digit;
    }
    if (word > UINT32_MAX) Fail(code::kInvalidInput, "the data is not base 85");
    for (size_t i = 1; i < group.size(); ++i) bytes += static_cast<char>(word >> (32 - 8 * i));
  }
  return bytes;
}

}  // namespace ingot::microtvm
