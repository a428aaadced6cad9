#include "support/archives/members.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>

#include "support/diagnostic.h"
#include "support/units.h"

namespace ingot {

std::vector<std::pair<std::string, std::string>> ArchiveMembers(std::string_view bytes,
                                                                uint64_t most_bytes) {
  // libarchive gives names in the thread's character set.
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::shared_ptr<void> restore(nullptr, [old = uselocale(kUtf8)](void*) { uselocale(old); });
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const auto checked = [&](int64_t status) {
    if (status >= 0) return status;
    Fail(code::kInvalidInput, "the archive is cut short or damaged");
  };
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_support_format_tar(reader.get());
  checked(archive_read_open_memory(reader.get(), bytes.data(), bytes.size()));

  std::vector<std::pair<std::string, std::string>> members;
  std::string piece(1 << 16, '\0');
  uint64_t total = 0;
  archive_entry* entry = nullptr;
  while (checked(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    const char* path = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) || !path) {
      Fail(code::kInvalidInput, "the archive holds something other than files and folders");
    }
    std::string& data = members.emplace_back(path, "").second;
    while (const auto size = checked(archive_read_data(reader.get(), piece.data(), piece.size()))) {
      total += size;
      if (total >= most_bytes) {
        Fail(code::kInvalidInput, "an archive must hold less than {}", FormatByteSize(most_bytes));
      }
      data.append(piece, 0, size);
    }
  }
  return members;
}

}  // namespace ingot
