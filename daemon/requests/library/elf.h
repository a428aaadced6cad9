#pragma once

// The little that a library needs of ELF relocatable objects: 32 or 64 bits, little-endian.
// Each function throws `tool-failed` if `object` is anything else.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

// The symbols that other objects can link to.
std::vector<std::string> DefinedSymbols(std::string_view object);

// The bytes of code and data that a linked image stores.
uint64_t StoredBytes(std::string_view object);

// A copy of `object` in which the global symbols among the keys have the values as their names.
using Renames = std::map<std::string, std::string, std::less<>>;
std::string RenameSymbols(std::string_view object, const Renames& renames);

struct DataSymbol {
  std::string name;
  std::string section;  // Read-only. One that starts with ".lrodata" is outside the 2 GiB of code.
  uint64_t size = 0;
  uint64_t alignment = 1;
};

// The bytes that, followed by the symbol's data, make an object that defines it. The object is for
// the same machine and ABI as `sibling`.
std::string DataObjectHead(std::string_view sibling, const DataSymbol& symbol);

}  // namespace ingot
