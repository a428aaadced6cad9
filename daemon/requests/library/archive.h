#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/file_sink.h"

namespace ingot {

struct ArchiveMember {
  std::string name;  // At most 15 characters.
  std::vector<std::string> symbols;
  uint64_t size = 0;
  std::function<void(const Append&)> produce;
};

// Streams a static library in GNU ar's format, with its symbol index (which libarchive cannot
// make) and no dates or owners. Only the last member may reach beyond 4 GiB.
void WriteArchive(const std::vector<ArchiveMember>& members, const Append& append);

}  // namespace ingot
