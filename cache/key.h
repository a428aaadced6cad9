#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>

#include "support/digest.h"

namespace ingot::cache {

// Names an entry. An entry that only one team may see has that team among its parts.
struct Key {
  std::string kind;    // A lower-case word, such as "kernel". Statistics are kept by kind.
  Digest digest;       // Of the kind and the parts.
  uint64_t owner = 0;  // Whose share of the cache it takes when it is stored.

  static Key Of(std::string_view kind, std::initializer_list<std::string_view> parts) {
    Hasher hasher;
    hasher.Field(kind);
    for (const std::string_view part : parts) hasher.Field(part);
    return {std::string(kind), hasher.Finish()};
  }

  Key ChargedTo(std::string_view team) const {
    Key key = *this;
    std::memcpy(&key.owner, Digest::Of(team).bytes.data(), sizeof key.owner);
    return key;
  }

  auto operator<=>(const Key&) const = default;
};

}  // namespace ingot::cache
