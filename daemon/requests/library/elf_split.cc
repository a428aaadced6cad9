#include "daemon/requests/library/elf_split.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "daemon/requests/library/elf_records.h"
#include "support/tensor.h"

namespace ingot {
namespace {

// An object's tables, and how its sections refer to each other.
template <typename Elf>
struct WholeObject {
  using Section = typename Elf::Section;
  using Symbol = typename Elf::Symbol;
  using Relocation = typename Elf::Relocation;

  explicit WholeObject(std::string_view object)
      : bytes(object), header(RecordAt<typename Elf::Header>(object, 0)) {
    for (size_t i = 0; i < header.e_shnum; ++i) {
      sections.push_back(RecordAt<Section>(bytes, header.e_shoff + i * sizeof(Section)));
    }
    bool has_large_group = false;
    for (size_t i = 1; i < sections.size(); ++i) {
      const Section& section = sections[i];
      if (section.sh_type == SHT_SYMTAB) {
        symbol_names = Contents(section.sh_link);
        for (size_t at = 0; at < section.sh_size; at += sizeof(Symbol)) {
          symbols.push_back(RecordAt<Symbol>(Contents(i), at));
        }
      } else if (section.sh_type == SHT_REL || section.sh_type == SHT_RELA) {
        relocations[section.sh_info] = i;
      } else if (section.sh_type == SHT_GROUP) {
        groups[RecordAt<uint32_t>(Contents(i), 4)] = i;
        has_large_group = has_large_group || section.sh_size != 8;
      } else if (section.sh_type != SHT_STRTAB && (section.sh_flags & SHF_ALLOC) == 0) {
        notes.push_back(i);
      }
    }
    const auto is_annotation = [&](const auto& entry) {
      const Section& section = SectionAt(entry.first);
      return (section.sh_flags & SHF_ALLOC) == 0 || (section.sh_flags & SHF_LINK_ORDER) != 0 ||
             SectionName(entry.first) == ".eh_frame";
    };
    is_separable =
        header.e_shnum > 0 && std::ranges::none_of(relocations, is_annotation) && !has_large_group;
  }

  const Section& SectionAt(size_t index) const {
    if (index >= sections.size()) FailNotElf();
    return sections[index];
  }
  std::string_view Contents(size_t index) const {
    const Section& section = SectionAt(index);
    return section.sh_type == SHT_NOBITS ? "" : SliceOf(bytes, section.sh_offset, section.sh_size);
  }
  std::string_view SectionName(size_t index) const {
    return NameAt(Contents(header.e_shstrndx), SectionAt(index).sh_name);
  }
  std::string_view SymbolName(size_t index) const {
    return NameAt(symbol_names, symbols[index].st_name);
  }

  // Calls `visit(offset in its table, relocation, symbol)` for each relocation of a section.
  template <typename Visit>
  void ForEachRelocation(size_t section, Visit visit) const {
    const auto table = relocations.find(section);
    if (table == relocations.end()) return;
    const std::string_view entries = Contents(table->second);
    const size_t step = std::max<size_t>(sizeof(Relocation), sections[table->second].sh_entsize);
    for (size_t at = 0; at < entries.size(); at += step) {
      const auto relocation = RecordAt<Relocation>(entries, at);
      const size_t symbol = relocation.r_info >> Elf::kRelocationTypeBits;
      if (symbol >= symbols.size()) FailNotElf();
      visit(at, relocation, symbol);
    }
  }

  // The sections that `root` needs, in the order of their first mention.
  std::vector<size_t> Reach(std::string_view root) const {
    std::vector<size_t> reached;
    const auto add = [&](size_t symbol) {
      const size_t section = symbols[symbol].st_shndx;
      if (section == SHN_UNDEF || section >= sections.size()) return;
      if (std::ranges::count(reached, section) == 0) reached.push_back(section);
    };
    for (size_t symbol = 0; symbol < symbols.size(); ++symbol) {
      if (SymbolName(symbol) == root) add(symbol);
    }
    for (size_t next = 0; next < reached.size(); ++next) {
      ForEachRelocation(reached[next], [&](size_t, Relocation, size_t symbol) { add(symbol); });
    }
    return reached;
  }

  std::string_view bytes;
  typename Elf::Header header;
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
  std::string_view symbol_names;
  std::map<size_t, size_t> relocations;  // The table for each section that has one.
  std::map<size_t, size_t> groups;       // The group of each section that is one's only member.
  std::vector<size_t> notes;             // Such as the ABI's attributes. Every part gets them.
  bool is_separable = false;
};

// The layout is: the groups, the part's sections, the notes, the symbols, the names, and the
// relocations.
template <typename Elf>
class PartWriter {
 public:
  using Section = typename Elf::Section;
  using Symbol = typename Elf::Symbol;
  using Relocation = typename Elf::Relocation;

  PartWriter(const WholeObject<Elf>& whole, const ObjectPart& part,
             const std::vector<size_t>& reached)
      : whole_(whole), part_(part) {
    for (const size_t section : reached) {
      if (whole.groups.contains(section)) kept_.push_back(whole.groups.at(section));
    }
    kept_.insert(kept_.end(), reached.begin(), reached.end());
    kept_.insert(kept_.end(), whole.notes.begin(), whole.notes.end());
  }

  std::string Write() {
    const auto symbols_index = static_cast<uint32_t>(kept_.size() + 1);
    const uint32_t names_index = symbols_index + 1;
    const uint32_t locals = ChooseSymbols();
    for (const size_t index : kept_) {
      Section section = whole_.sections[index];
      std::string contents(whole_.Contents(index));
      if (section.sh_type == SHT_GROUP) {
        if (!new_symbols_.contains(section.sh_info)) FailNotElf();
        section.sh_link = symbols_index;
        section.sh_info = new_symbols_[section.sh_info];
        contents.replace(4, 4, BytesOfRecord(NewIndexOf(RecordAt<uint32_t>(contents, 4))));
      }
      AddSection(section, whole_.SectionName(index), contents);
    }
    AddSection({.sh_type = SHT_SYMTAB,
                .sh_link = names_index,
                .sh_info = locals,
                .sh_addralign = kWord,
                .sh_entsize = sizeof(Symbol)},
               ".symtab", symbols_);
    AddSection({.sh_type = SHT_STRTAB, .sh_addralign = 1}, ".strtab", "");
    for (size_t place = 0; place < kept_.size(); ++place) AddRelocations(place, symbols_index);
    sections_[names_index].sh_offset = file_.size();
    sections_[names_index].sh_size = names_.size();
    file_ += names_;

    auto header = whole_.header;
    file_.resize(RoundUp(std::ssize(file_), kWord));
    header.e_shoff = file_.size();
    header.e_shnum = sections_.size();
    header.e_shstrndx = names_index;
    for (const Section& section : sections_) file_ += BytesOfRecord(section);
    return file_.replace(0, sizeof header, BytesOfRecord(header));
  }

 private:
  static constexpr int kWord = sizeof(Section::sh_addr);

  // The compiler numbers labels (".L12") and local variables ("table.3") through the whole file.
  std::string NameInPart(std::string_view name) const {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    if (name.starts_with(".L")) return ".L";
    if (stem.ends_with('.')) name = stem.substr(0, stem.size() - 1);
    std::string renamed(name);
    const size_t at = renamed.find(part_.prefix);
    return at == std::string::npos ? renamed
                                   : renamed.replace(at, part_.prefix.size(), part_.new_prefix);
  }

  // Zero if the part does not have the section.
  uint32_t NewIndexOf(size_t section) const {
    const auto place = std::ranges::find(kept_, section);
    return place == kept_.end() ? 0 : place - kept_.begin() + 1;
  }

  uint32_t AddName(std::string_view name) {
    if (name.empty()) return 0;
    const auto offset = static_cast<uint32_t>(names_.size());
    names_.append(NameInPart(name)).push_back('\0');
    return offset;
  }

  void AddSection(Section section, std::string_view name, std::string_view contents) {
    file_.resize(RoundUp(std::ssize(file_), kWord));
    section.sh_name = AddName(name);
    section.sh_offset = file_.size();
    if (section.sh_type != SHT_NOBITS) section.sh_size = contents.size();
    file_ += contents;
    sections_.push_back(section);
  }

  void AddSymbol(size_t index) {
    if (!new_symbols_.try_emplace(index, symbols_.size() / sizeof(Symbol)).second) return;
    Symbol symbol = whole_.symbols[index];
    symbol.st_name = AddName(whole_.SymbolName(index));
    if (const uint32_t section = NewIndexOf(symbol.st_shndx)) symbol.st_shndx = section;
    symbols_ += BytesOfRecord(symbol);
  }

  // Locals must come first. Returns their number.
  uint32_t ChooseSymbols() {
    std::vector<size_t> wanted = {0};
    for (const size_t section : kept_) {
      const auto first = std::ssize(wanted);
      for (size_t index = 0; index < whole_.symbols.size(); ++index) {
        const Symbol& symbol = whole_.symbols[index];
        if (symbol.st_shndx == section && ELF64_ST_TYPE(symbol.st_info) != STT_SECTION) {
          wanted.push_back(index);
        }
      }
      std::ranges::stable_sort(wanted.begin() + first, wanted.end(), {}, [&](size_t index) {
        return std::tuple(whole_.symbols[index].st_value, NameInPart(whole_.SymbolName(index)));
      });
      whole_.ForEachRelocation(section,
                               [&](size_t, Relocation, size_t index) { wanted.push_back(index); });
    }
    for (const size_t index : wanted) {
      if (ELF64_ST_BIND(whole_.symbols[index].st_info) == STB_LOCAL) AddSymbol(index);
    }
    const auto locals = static_cast<uint32_t>(new_symbols_.size());
    for (const size_t index : wanted) AddSymbol(index);
    return locals;
  }

  void AddRelocations(size_t place, uint32_t symbols_index) {
    const auto table = whole_.relocations.find(kept_[place]);
    if (table == whole_.relocations.end()) return;
    std::string entries(whole_.Contents(table->second));
    whole_.ForEachRelocation(kept_[place], [&](size_t at, Relocation relocation, size_t symbol) {
      relocation.r_info ^= (symbol ^ new_symbols_.at(symbol)) << Elf::kRelocationTypeBits;
      entries.replace(at, sizeof relocation, BytesOfRecord(relocation));
    });
    Section section = whole_.sections[table->second];
    section.sh_link = symbols_index;
    section.sh_info = place + 1;
    AddSection(section, whole_.SectionName(table->second), entries);
  }

  const WholeObject<Elf>& whole_;
  const ObjectPart& part_;
  std::vector<size_t> kept_;
  std::string file_ = std::string(sizeof(typename Elf::Header), '\0');
  std::vector<Section> sections_ = {{}};
  std::string names_ = std::string(1, '\0');
  std::string symbols_;
  std::map<size_t, size_t> new_symbols_;  // By their index in the whole.
};

}  // namespace

std::vector<std::optional<std::string>> SplitObject(std::string_view object,
                                                    const std::vector<ObjectPart>& parts) {
  return WithElfTypes(object, [&]<typename Elf>(Elf) {
    const WholeObject<Elf> whole(object);
    std::vector<std::optional<std::string>> objects(parts.size());
    if (!whole.is_separable) return objects;
    std::vector<std::vector<size_t>> reached;
    std::vector<int> users(whole.sections.size());
    for (const ObjectPart& part : parts) {
      for (const size_t section : reached.emplace_back(whole.Reach(part.root))) ++users[section];
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (std::ranges::any_of(reached[i], [&](size_t section) { return users[section] > 1; })) {
        continue;
      }
      objects[i] = PartWriter<Elf>(whole, parts[i], reached[i]).Write();
    }
    return objects;
  });
}

}  // namespace ingot
