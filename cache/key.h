#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "support/digest.h"

namespace ingot::cache {

// Names an entry. An entry that only one team may see has that team among its parts.
struct Key {
  std::string kind;  // A lower-case word, such as "kernel". Statistics are kept by kind.
  Digest digest;     // Of the kind and the parts.

  static Key Of(std::string_view kind, std::initializer_list<std::string_view> parts) {
    Hasher hasher;
    hasher.Field(kind);
    for (const std::string_view part : parts) hasher.Field(part);
    return {std::string(kind), hasher.Finish()};
  }

  auto operator<=>(const Key&) const = default;
};

}  // namespace ingot::cache
