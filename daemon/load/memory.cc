#include "daemon/load/memory.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace ingot {

int64_t AvailableMemory() {
  int64_t least = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const auto heed = [&](const std::filesystem::path& file) {
    // No limit reads as "max", or as a huge number.
    if (int64_t limit = 0; std::ifstream(file) >> limit) least = std::min(least, limit);
  };
  heed("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path folder = "/sys/fs/cgroup";
    heed(folder / "memory.max");
    for (const auto& part : std::filesystem::path(line.substr(3)).relative_path()) {
      heed((folder /= part) / "memory.max");
    }
  }
  return least;
}

int64_t UsedMemory(pid_t process) {
  int64_t size = 0;
  int64_t resident = 0;
  int64_t of_files = 0;
  std::ifstream(fmt::format("/proc/{}/statm", process)) >> size >> resident >> of_files;
  return (resident - of_files) * sysconf(_SC_PAGESIZE);
}

void ReleaseFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace ingot
