#pragma once

// Bounds-checked reading of ELF objects, of either width.

#include <elf.h>

#include <cstring>
#include <string_view>

#include "support/diagnostic.h"

namespace ingot {

struct Elf32Types {
  using Header = Elf32_Ehdr;
  using Section = Elf32_Shdr;
  using Symbol = Elf32_Sym;
  using Relocation = Elf32_Rel;  // One with an addend starts the same.
  static constexpr int kRelocationTypeBits = 8;
};

struct Elf64Types {
  using Header = Elf64_Ehdr;
  using Section = Elf64_Shdr;
  using Symbol = Elf64_Sym;
  using Relocation = Elf64_Rel;
  static constexpr int kRelocationTypeBits = 32;
};

[[noreturn]] inline void FailNotElf() {
  Fail(code::kToolFailed, "the C compiler did not write a little-endian ELF object");
}

inline std::string_view SliceOf(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) FailNotElf();
  return bytes.substr(offset, size);
}

template <typename Record>
Record RecordAt(std::string_view bytes, uint64_t offset) {
  Record record;
  const std::string_view slice = SliceOf(bytes, offset, sizeof record);
  std::memcpy(&record, slice.data(), slice.size());
  return record;
}

template <typename Record>
std::string_view BytesOfRecord(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

template <typename Function>
auto WithElfTypes(std::string_view object, Function function) {
  const std::string_view identity = SliceOf(object, 0, EI_NIDENT);
  if (!identity.starts_with(ELFMAG) || identity[EI_DATA] != ELFDATA2LSB) FailNotElf();
  return identity[EI_CLASS] == ELFCLASS64 ? function(Elf64Types()) : function(Elf32Types());
}

inline std::string_view NameAt(std::string_view names, uint64_t offset) {
  if (offset >= names.size()) FailNotElf();
  return names.substr(offset, names.find('\0', offset) - offset);
}

}  // namespace ingot
