#include "daemon/requests/library/elf.h"

#include "daemon/requests/library/elf_records.h"
#include "support/tensor.h"

namespace ingot {
namespace {

constexpr uint64_t kX86LargeSectionFlag = 0x10000000;  // SHF_X86_64_LARGE of the psABI.

template <typename Elf>
class SymbolTable {
 public:
  explicit SymbolTable(std::string_view object) : object_(object) {
    const auto header = RecordAt<typename Elf::Header>(object, 0);
    const auto offset_of = [&](size_t index) { return header.e_shoff + index * sizeof symbols_; };
    for (size_t index = 0; symbols_.sh_type != SHT_SYMTAB; ++index) {
      if (index >= header.e_shnum) FailNotElf();
      symbols_ = RecordAt<typename Elf::Section>(object, offset_of(index));
    }
    names_header_offset_ = offset_of(symbols_.sh_link);
    names_header_ = RecordAt<typename Elf::Section>(object, names_header_offset_);
    names_ = SliceOf(object, names_header_.sh_offset, names_header_.sh_size);
  }

  std::vector<std::string> Defined() const {
    std::vector<std::string> names;
    ForEachGlobal([&](uint64_t, const typename Elf::Symbol& symbol, std::string_view name) {
      if (symbol.st_shndx != SHN_UNDEF) names.emplace_back(name);
    });
    return names;
  }

  // The table of names moves to the end of the file, where it can grow.
  std::string Renamed(const Renames& renames) const {
    std::string copy(object_), names(names_);
    ForEachGlobal([&](uint64_t offset, typename Elf::Symbol symbol, std::string_view name) {
      const auto found = renames.find(name);
      if (found == renames.end()) return;
      symbol.st_name = names.size();
      names.append(found->second).push_back('\0');
      copy.replace(offset, sizeof symbol, BytesOfRecord(symbol));
    });
    typename Elf::Section moved = names_header_;
    moved.sh_offset = copy.size();
    moved.sh_size = names.size();
    copy.replace(names_header_offset_, sizeof moved, BytesOfRecord(moved));
    return copy + names;
  }

 private:
  template <typename Visit>
  void ForEachGlobal(Visit visit) const {
    constexpr size_t kSize = sizeof(typename Elf::Symbol);
    // Locals come first, and sh_info counts them.
    for (uint64_t index = symbols_.sh_info; index < symbols_.sh_size / kSize; ++index) {
      const uint64_t offset = symbols_.sh_offset + index * kSize;
      const auto symbol = RecordAt<typename Elf::Symbol>(object_, offset);
      visit(offset, symbol, NameAt(names_, symbol.st_name));
    }
  }

  std::string_view object_;
  typename Elf::Section symbols_{};
  typename Elf::Section names_header_{};
  uint64_t names_header_offset_ = 0;
  std::string_view names_;
};

// The layout is: header, section headers, symbols, names, padding, and then the data.
template <typename Elf>
std::string MakeDataObjectHead(std::string_view sibling, const DataSymbol& data) {
  enum SectionIndex { kNull, kData, kStackNote, kSymbols, kNames, kSectionCount };
  std::string names(1, '\0');
  const auto add_name = [&](std::string_view name) {
    const auto offset = static_cast<uint32_t>(names.size());
    names.append(name).push_back('\0');
    return offset;
  };

  auto header = RecordAt<typename Elf::Header>(sibling, 0);
  header.e_shoff = sizeof header;
  header.e_shnum = kSectionCount;
  header.e_shstrndx = kNames;

  typename Elf::Symbol symbols[2] = {};
  symbols[1].st_name = add_name(data.name);
  symbols[1].st_size = data.size;
  symbols[1].st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
  symbols[1].st_other = STV_HIDDEN;
  symbols[1].st_shndx = kData;

  typename Elf::Section sections[kSectionCount] = {};
  const auto define = [&](SectionIndex index, std::string_view name, uint32_t type) -> auto& {
    sections[index].sh_name = add_name(name);
    sections[index].sh_type = type;
    sections[index].sh_addralign = 1;
    return sections[index];
  };
  // Without this note, a Linux linker makes the whole program's stack executable.
  define(kStackNote, ".note.GNU-stack", SHT_PROGBITS);
  auto& contents = define(kData, data.section, SHT_PROGBITS);
  auto& table = define(kSymbols, ".symtab", SHT_SYMTAB);
  auto& strings = define(kNames, ".strtab", SHT_STRTAB);
  // A bare-metal linker complains if only some objects have it.
  if (sibling.find(".note.GNU-stack") == std::string_view::npos) sections[kStackNote] = {};

  table.sh_offset = sizeof header + sizeof sections;
  table.sh_size = sizeof symbols;
  table.sh_entsize = sizeof symbols[0];
  table.sh_addralign = sizeof header.e_entry;
  table.sh_link = kNames;
  table.sh_info = 1;
  strings.sh_offset = table.sh_offset + table.sh_size;
  strings.sh_size = names.size();
  contents.sh_offset = RoundUp(strings.sh_offset + strings.sh_size, data.alignment);
  contents.sh_size = data.size;
  contents.sh_addralign = data.alignment;
  const bool is_large = header.e_machine == EM_X86_64 && data.section.starts_with(".lrodata");
  contents.sh_flags = SHF_ALLOC | (is_large ? kX86LargeSectionFlag : 0);

  std::string head(BytesOfRecord(header));
  head.append(BytesOfRecord(sections)).append(BytesOfRecord(symbols)).append(names);
  head.resize(contents.sh_offset);
  return head;
}

}  // namespace

std::vector<std::string> DefinedSymbols(std::string_view object) {
  return WithElfTypes(object,
                      [&]<typename Elf>(Elf) { return SymbolTable<Elf>(object).Defined(); });
}

uint64_t StoredBytes(std::string_view object) {
  return WithElfTypes(object, [&]<typename Elf>(Elf) {
    using Section = typename Elf::Section;
    const auto header = RecordAt<typename Elf::Header>(object, 0);
    uint64_t bytes = 0;
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const auto section = RecordAt<Section>(object, header.e_shoff + index * sizeof(Section));
      if ((section.sh_flags & SHF_ALLOC) != 0 && section.sh_type != SHT_NOBITS)
        bytes += section.sh_size;
    }
    return bytes;
  });
}

std::string RenameSymbols(std::string_view object, const Renames& renames) {
  return WithElfTypes(object,
                      [&]<typename Elf>(Elf) { return SymbolTable<Elf>(object).Renamed(renames); });
}

std::string DataObjectHead(std::string_view sibling, const DataSymbol& symbol) {
  return WithElfTypes(sibling,
                      [&]<typename Elf>(Elf) { return MakeDataObjectHead<Elf>(sibling, symbol); });
}

}  // namespace ingot
