#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace ingot::tflite {

// A table in a FlatBuffer, read by field number. Every access is checked against the buffer's
// bounds and throws `invalid-model` outside them, so any bytes are safe, at any alignment.
// An absent table has no fields.
class Table {
 public:
  Table() = default;
  static Table Root(std::string_view buffer);

  explicit operator bool() const { return !buffer_.empty(); }

  template <typename T>
  T Scalar(int field, T fallback = {}) const {
    const size_t at = Find(field);
    return at == 0 ? fallback : Load<T>(at);
  }
  template <typename T>
  std::vector<T> Vector(int field) const {
    const std::string_view bytes = Elements(field, sizeof(T));
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  // A string, or a vector of bytes.
  std::string_view String(int field) const { return Elements(field, 1); }
  // The fields that hold anything but zeros, whatever their types.
  std::vector<int> SetFields() const;
  Table Child(int field) const;
  std::vector<Table> Children(int field) const;

 private:
  Table(std::string_view buffer, size_t position) : buffer_(buffer), position_(position) {}

  template <typename T>
  T Load(size_t at) const {
    T value;
    Range(at, sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string_view Range(size_t at, size_t size) const;
  size_t Follow(size_t at) const { return at + Load<uint32_t>(at); }
  // The field's position, or 0 if it is absent.
  size_t Find(int field) const;
  std::string_view Elements(int field, size_t element_size) const;

  std::string_view buffer_;
  size_t position_ = 0;
};

}  // namespace ingot::tflite
