#include "daemon/service/data_folder.h"

#include <unistd.h>

#include <cerrno>
#include <map>

#include "daemon/records/store.h"
#include "support/locations.h"
#include "support/log.h"

namespace ingot {
namespace {

bool HoldsRecords(const Path& folder) { return !IsVacant(folder / "tuning/CURRENT"); }

// At every moment, one of the two places has the whole folder.
void MoveFolderSafely(const Path& from, const Path& to) {
  if (IsVacant(from)) return;
  MakeDirectories(to.parent_path());
  if (rename(from.c_str(), to.c_str()) == 0) return;
  if (errno != EXDEV) FailOnFile("move a folder to", to, errno);
  const TempDir copies(to.parent_path());
  std::filesystem::copy(from, copies / "folder", std::filesystem::copy_options::recursive);
  const FileDescriptor disk = OpenForReading(copies.path());
  if (syncfs(disk.get()) != 0 || rename((copies / "folder").c_str(), to.c_str()) != 0 ||
      syncfs(disk.get()) != 0) {
    FailOnFile("move a folder to", to, errno);
  }
  const TempDir trash(from.parent_path());
  std::filesystem::rename(from, trash / "folder");
}

void CopyRecords(const Path& from, const Path& to) {
  std::map<std::string, std::vector<tuning::Record>> teams;
  tuning::RecordStore(from).Scan(0, [&](const v1::StoredRecord& stored) {
    teams[stored.team()].push_back(stored.record());
    return true;
  });
  tuning::RecordStore store(to);
  for (const auto& [team, records] : teams) store.Append(team, records);
}

void MoveRecords(const Path& from, const Path& to) {
  Path place = to;
  if (!IsVacant(to)) {
    // As when a saved cache folder is put back. Jobs' numbers would clash, so those are set aside.
    CopyRecords(from, to);
    for (int i = 1; !IsVacant(place); ++i) place = to / fmt::format("merged-{}", i);
  }
  MoveFolderSafely(from, place);
  Log(Severity::kNote, "moved the tuning records from '{}' to '{}'", from.string(), to.string());
}

}  // namespace

Path SettleDataFolder(const DaemonConfig& config) {
  const Path& former = config.former_data_dir;
  const Path& folder = config.data_dir;
  if (!former.empty() && HoldsRecords(former)) {
    if (config.once) return HoldsRecords(folder) ? folder : former;
    try {
      if (folder.empty()) Fail(code::kIoError, "HOME is not set");
      MoveRecords(former, folder);
    } catch (const std::exception& error) {
      Log(Severity::kWarning, "the tuning records in '{}' cannot be moved out of the cache: {}",
          former.string(), error.what());
      if (HoldsRecords(former)) return former;
    }
  }
  if (folder.empty()) return folder;
  Path inner = folder / "ingot-data";
  const bool is_free = IsVacant(folder / "tuning") && IsVacant(folder / "jobs");
  if (IsVacant(inner) && (is_free || HoldsRecords(folder))) return folder;
  if (!is_free) {
    Log(Severity::kWarning, "leaving tuning/ and jobs/ in '{}' alone: they hold no sound records",
        folder.string());
  }
  return inner;
}

}  // namespace ingot
