#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "support/bytes.h"
#include "support/diagnostic.h"

// Plain data as bytes, for the cache and for pipes. It is numbers, enums, strings and Bytes, and
// the optionals, vectors, maps and aggregates of plain data, so a new field needs no code here.
// The bytes have no version: only a program built from the same sources may read them.
namespace ingot {
namespace plain_data {

struct AnyField {
  template <typename T>
  operator T() const;
};

template <typename T, typename... Fields>
constexpr size_t CountFields() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return CountFields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <typename T, typename Visit>
void VisitFields(T& value, Visit visit) {
  constexpr size_t kFields = CountFields<std::remove_const_t<T>>();
  static_assert(kFields >= 1 && kFields <= 16, "group some of the fields");
#define INGOT_FIELDS(count, ...)    \
  if constexpr (kFields == count) { \
    auto& [__VA_ARGS__] = value;    \
    visit(__VA_ARGS__);             \
  }
  INGOT_FIELDS(1, a)
  INGOT_FIELDS(2, a, b)
  INGOT_FIELDS(3, a, b, c)
  INGOT_FIELDS(4, a, b, c, d)
  INGOT_FIELDS(5, a, b, c, d, e)
  INGOT_FIELDS(6, a, b, c, d, e, f)
  INGOT_FIELDS(7, a, b, c, d, e, f, g)
  INGOT_FIELDS(8, a, b, c, d, e, f, g, h)
  INGOT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  INGOT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  INGOT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  INGOT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  INGOT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  INGOT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  INGOT_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  INGOT_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef INGOT_FIELDS
}

template <typename T>
void Write(const T& value, std::string& out) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
    Write(uint64_t{value.size()}, out);
    out.append(value.data(), value.size());
  } else if constexpr (requires { value.has_value(); }) {
    Write(value.has_value(), out);
    if (value) Write(*value, out);
  } else if constexpr (requires { value.begin(); }) {
    Write(uint64_t{value.size()}, out);
    for (const auto& item : value) Write(item, out);
  } else if constexpr (requires { typename T::first_type; }) {
    Write(value.first, out);
    Write(value.second, out);
  } else {
    VisitFields(value, [&](const auto&... fields) { (Write(fields, out), ...); });
  }
}

inline std::string_view Take(std::string_view& in, uint64_t size) {
  if (size > in.size()) Fail(code::kInternal, "stored data is cut short");
  return std::exchange(in, in.substr(size)).substr(0, size);
}

template <typename T>
T Read(std::string_view& in) {
  T value{};
  if constexpr (std::is_same_v<T, bool>) {
    value = Take(in, 1)[0] != 0;
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    Take(in, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Bytes>) {
    value = T(std::string(Take(in, Read<uint64_t>(in))));
  } else if constexpr (requires { value.has_value(); }) {
    if (Read<bool>(in)) value = Read<typename T::value_type>(in);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto left = Read<uint64_t>(in); left > 0; --left)
      value.insert(Read<std::pair<typename T::key_type, typename T::mapped_type>>(in));
  } else if constexpr (requires { value.begin(); }) {
    for (auto left = Read<uint64_t>(in); left > 0; --left)
      value.insert(value.end(), Read<typename T::value_type>(in));
  } else if constexpr (requires { typename T::first_type; }) {
    value.first = Read<typename T::first_type>(in);
    value.second = Read<typename T::second_type>(in);
  } else {
    VisitFields(value, [&]<typename... F>(F&... fields) { ((fields = Read<F>(in)), ...); });
  }
  return value;
}

}  // namespace plain_data

template <typename T>
std::string EncodePlain(const T& value) {
  std::string bytes;
  plain_data::Write(value, bytes);
  return bytes;
}

// Throws `internal` if the bytes end too soon. An enum may come out with any value.
template <typename T>
T DecodePlain(std::string_view bytes) {
  return plain_data::Read<T>(bytes);
}

}  // namespace ingot
