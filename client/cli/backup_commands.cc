// A backup is a tuning log whose comments say whose records follow, and that it is whole:
//
//   # ingot backup 1
//   # team vision
//   {...}
//   # end

#include <nlohmann/json.hpp>
#include <sstream>

#include "client/cli/subcommand.h"
#include "ingot/v1/record_log.grpc.pb.h"
#include "support/text.h"
#include "wire/tuning_log.h"

namespace ingot::cli {
namespace {

constexpr std::string_view kBackupStart = "# ingot backup 1";
constexpr std::string_view kBackupTeam = "# team ";
constexpr std::string_view kBackupEnd = "# end";
constexpr size_t kRestoreBatchBytes = 512 << 10;

std::vector<v1::RestoreRequest> ReadBackup(const Path& path) {
  std::istringstream lines(ReadTextFile(path));
  std::string line;
  int number = 0;
  const auto next = [&] {
    ++number;
    if (!std::getline(lines, line)) Fail(wire::kBadRecord, "'{}' is cut short", path.string());
    return line != kBackupEnd;
  };
  next();
  if (line != kBackupStart) {
    Fail(wire::kBadRecord, "'{}' is not a backup, or is a newer Ingot's", path.string());
  }

  std::vector<v1::RestoreRequest> batches(1);
  std::string team;
  for (size_t bytes = 0; next();) {
    if (line.starts_with(kBackupTeam)) {
      team = line.substr(kBackupTeam.size());
      continue;
    }
    wire::TuningLog parsed = wire::ParseTuningLog(line, path.string());
    if (parsed.records.empty() || team.empty() || Printable(team) != team) {
      Fail(wire::kBadRecord, "{}:{}: this is not a team's tuning record", path.string(), number);
    }
    bytes += line.size();
    if (bytes > kRestoreBatchBytes) {
      batches.emplace_back();
      bytes = line.size();
    }
    v1::StoredRecord& stored = *batches.back().add_records();
    stored.set_team(team);
    *stored.mutable_record() = std::move(parsed.records.front());
  }
  return batches;
}

class BackupCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("FILE", "", "The backup to write", &path_).Required();
  }

  ExitStatus Run(Context& context) override {
    context.own_files().Check(
        path_, [](const Path& old) { return StartOfFile(old).starts_with(kBackupStart); });
    AtomicFile file(path_);
    file.Append(fmt::format("{}\n", kBackupStart));
    std::string team;
    int64_t records = 0;
    v1::ReadLogRequest request;
    // Records that come meanwhile are left to the next backup, or this one might never end.
    for (uint64_t end = UINT64_MAX; request.after() < end;) {
      const v1::LogPage page = context.connection().Call(&v1::RecordLog::Stub::Read, request);
      if (page.records().empty()) break;
      end = std::min(end, page.last_sequence());
      for (const v1::StoredRecord& stored : page.records()) {
        if (stored.team() != team)
          file.Append(fmt::format("{}{}\n", kBackupTeam, team = stored.team()));
        file.Append(wire::FormatRecord(stored.record()) + "\n");
        request.set_after(stored.sequence());
        ++records;
      }
    }
    file.Append(fmt::format("{}\n", kBackupEnd));
    file.Commit();
    context.result()["records"] = records;
    context.Say(fmt::format("Wrote {} tuning records to {}.", records, Printable(path_.string())));
    return kDone;
  }

 private:
  Path path_;
};

class RestoreCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("FILE", "", "What `ingot daemon backup` wrote", &path_).Required();
  }

  ExitStatus Run(Context& context) override {
    int64_t records = 0;
    int64_t added = 0;
    for (const v1::RestoreRequest& batch : ReadBackup(path_)) {
      records += batch.records_size();
      added += context.connection().Call(&v1::RecordLog::Stub::Restore, batch).added();
    }
    context.result() = {{"records", records}, {"added", added}};
    context.Say(fmt::format("Added {} tuning records; the daemon had the other {}.", added,
                            records - added));
    return kDone;
  }

 private:
  Path path_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeDaemonBackup() { return std::make_unique<BackupCommand>(); }
std::unique_ptr<Subcommand> MakeDaemonRestore() { return std::make_unique<RestoreCommand>(); }

}  // namespace ingot::cli
