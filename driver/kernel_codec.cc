#include "driver/kernel_codec.h"

#include <charconv>
#include <type_traits>

#include "support/diagnostic.h"

namespace ingot {
namespace {

// The one list of what is stored, for both directions. `io` takes numbers and strings.
template <typename Io>
void TransferKernel(KernelCode& code, Io&& io) {
  const auto list = [&](auto& items, auto each) {
    size_t count = items.size();
    io(count);
    items.resize(count);
    for (auto& item : items) each(item);
  };
  const auto maybe = [&](auto& optional, auto each) {
    bool present = optional.has_value();
    io(present);
    if (present) each(optional ? *optional : optional.emplace());
  };
  const auto all = [&](auto&... fields) { (io(fields), ...); };

  all(code.body, code.rows, code.scratch_bytes, code.alignment);
  list(code.helpers, [&](Helper& helper) { all(helper.name, helper.text); });
  list(code.inputs, [&](InputUse& use) {
    all(use.overread, use.rows_independent);
    maybe(use.lead, all);
    maybe(use.rows, [&](InputRows& rows) { all(rows.count, rows.stride, rows.before, rows.span); });
  });
}

}  // namespace

std::string EncodeKernel(const KernelCode& code) {
  std::string text;
  KernelCode copy = code;
  TransferKernel(copy, [&]<typename T>(const T& field) {
    if constexpr (std::is_integral_v<T>) {
      text += std::to_string(field) + ' ';
    } else {
      text += std::to_string(field.size()) + ' ' + field;
    }
  });
  return text;
}

KernelCode DecodeKernel(std::string_view text) {
  KernelCode code;
  TransferKernel(code, [&]<typename T>(T& field) {
    int64_t number = 0;
    const size_t digits =
        std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data();
    if (digits == 0 || digits == text.size()) Fail(code::kInternal, "a stored kernel is damaged");
    text.remove_prefix(digits + 1);
    if constexpr (std::is_integral_v<T>) {
      field = static_cast<T>(number);
    } else {
      field = text.substr(0, number);
      text.remove_prefix(field.size());
    }
  });
  return code;
}

}  // namespace ingot
