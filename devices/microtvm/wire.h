#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "support/diagnostic.h"

// Little-endian fields, as microTVM's protocol has them and as every supported host does.
namespace ingot::microtvm {

template <typename T>
std::string Encoded(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Reads fields off the front of a packet. Throws `unavailable` at its end.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view TakeBytes(uint64_t size) {
    if (size > rest_.size()) Fail(code::kUnavailable, "the board sent a malformed answer");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename T>
  T Take() {
    T value;
    TakeBytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace ingot::microtvm
