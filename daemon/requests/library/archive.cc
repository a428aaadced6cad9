#include "daemon/requests/library/archive.h"

#include <string_view>

#include "support/diagnostic.h"

namespace ingot {
namespace {

constexpr std::string_view kArchiveMagic = "!<arch>\n";
constexpr uint64_t kMemberHeaderBytes = 60;
constexpr uint64_t kLargestMember = 9'999'999'999;  // The size field has ten digits.

// Members start at even offsets.
uint64_t SpaceOfMember(uint64_t size) { return kMemberHeaderBytes + size + size % 2; }

void WriteMember(const ArchiveMember& member, const Append& append) {
  if (member.size > kLargestMember) {
    throw Error(Diagnostic{
        .code = code::kOverLimit,
        .message = fmt::format("a static library cannot hold {} bytes in one piece", member.size),
        .hint = "build the C sources instead of using --emit lib"});
  }
  append(fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", member.name + "/", 0, 0, 0, 644,
                     member.size));
  member.produce(append);
  if (member.size % 2 != 0) append("\n");
}

std::string BigEndianWord(uint64_t value) {
  if (value >> 32 != 0) Fail(code::kOverLimit, "a static library's code exceeds 4 GiB");
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

// The number of symbols, the offset of each one's member, and their names.
std::string SymbolIndex(const std::vector<ArchiveMember>& members) {
  uint64_t count = 0;
  std::string names;
  for (const ArchiveMember& member : members) {
    count += member.symbols.size();
    for (const std::string& symbol : member.symbols) names.append(symbol).push_back('\0');
  }
  std::string index = BigEndianWord(count);
  uint64_t offset = kArchiveMagic.size() + SpaceOfMember(4 + 4 * count + names.size());
  for (const ArchiveMember& member : members) {
    for (size_t i = 0; i < member.symbols.size(); ++i) index += BigEndianWord(offset);
    offset += SpaceOfMember(member.size);
  }
  return index + names;
}

}  // namespace

void WriteArchive(const std::vector<ArchiveMember>& members, const Append& append) {
  append(kArchiveMagic);
  const std::string index = SymbolIndex(members);
  WriteMember({.size = index.size(), .produce = [&](const Append& out) { out(index); }}, append);
  for (const ArchiveMember& member : members) WriteMember(member, append);
}

}  // namespace ingot
