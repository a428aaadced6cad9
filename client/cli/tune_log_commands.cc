// The commands that move tuning records between logs and the daemon.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/subcommand.h"
#include "ingot/v1/tuning.grpc.pb.h"
#include "wire/tuning_log.h"

namespace ingot::cli {
namespace {

constexpr size_t kImportPageBytes = 512 << 10;

// The log that a command writes: each record that passes its filters, once.
class LogOutput {
 public:
  void Define(Flags& flags) {
    flags.Add("-o,--output", "FILE", "Replace this file (default: standard output)", &path_);
    flags.Switch("--final", "Only the final records, which are all that --tuning reads", &final_);
    flags.Add("-t,--target", "CORE", "Only those for this core, such as cortex-m4", &target_);
    flags.Add("--device-class", "CLASS", "Only those of this class", &device_class_);
  }

  void Add(const v1::TuningRecord& record) {
    if ((final_ && !record.final()) || (!target_.empty() && record.kernel().target() != target_) ||
        (!device_class_.empty() && record.device_class() != device_class_)) {
      return;
    }
    const std::string line = wire::FormatRecord(record);
    if (lines_.insert(Digest::Of(line)).second) text_ += line + "\n";
  }

  ExitStatus Finish(Context& context) const {
    if (path_.empty() && context.wants_json())
      Fail(kUsageError, "with --json, -o must name a file");
    if (path_.empty()) {
      context.Print(text_);
    } else {
      if (!OnlyGrows()) context.own_files().Check(path_, IsOwnLog);
      WriteFile(path_, text_);
    }
    context.result()["records"] = lines_.size();
    context.Say(fmt::format("wrote {} records", lines_.size()));
    return kDone;
  }

 private:
  // Whether every line is a record of ours. Notes, other tools' records and backups are not.
  static bool IsOwnLog(const Path& path) {
    const std::string text = ReadFile(path);
    return !text.starts_with('#') && text.find("\n#") == std::string::npos &&
           wire::ParseTuningLog(text, path.string()).skipped_lines == 0;
  }

  // Whether the new text keeps every record of the file, as when logs are merged into one of them.
  bool OnlyGrows() const {
    if (!is_regular_file(path_) || !IsOwnLog(path_)) return false;
    return std::ranges::all_of(wire::ParseTuningLog(ReadFile(path_), "").records,
                               [&](const v1::TuningRecord& record) {
                                 return lines_.contains(Digest::Of(wire::FormatRecord(record)));
                               });
  }

  Path path_;
  bool final_ = false;
  std::string target_;
  std::string device_class_;
  std::set<Digest> lines_;
  std::string text_;
};

std::vector<v1::TuningRecord> ReadLogs(Context& context, const std::vector<std::string>& paths) {
  std::vector<v1::TuningRecord> records;
  int64_t skipped = 0;
  for (const std::string& path : paths) {
    context.own_files().AddInput(path);
    wire::TuningLog log = wire::ParseTuningLog(ReadFile(path), path);
    context.Report(log.warnings);
    skipped += log.skipped_lines;
    std::move(log.records.begin(), log.records.end(), std::back_inserter(records));
  }
  context.result()["skipped_lines"] = skipped;
  // A merge would otherwise replace its output with nothing.
  if (records.empty() && skipped > 0) Fail(wire::kBadRecord, "not one line is a record of Ingot's");
  return records;
}

class TuneExportCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override { output_.Define(flags); }

  ExitStatus Run(Context& context) override {
    v1::ListRecordsRequest request;
    while (true) {
      const auto page = context.connection().Call(&v1::Tuning::Stub::ListRecords, request);
      if (page.records().empty()) return output_.Finish(context);
      for (const v1::StoredRecord& stored : page.records()) output_.Add(stored.record());
      request.set_after(page.records().rbegin()->sequence());
    }
  }

 private:
  LogOutput output_;
};

class TuneImportCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override { flags.Add("LOG", "", "Logs to read", &logs_).Required(); }

  ExitStatus Run(Context& context) override {
    const std::vector<v1::TuningRecord> records = ReadLogs(context, logs_);
    int64_t added = 0;
    for (size_t next = 0; next < records.size();) {
      v1::AddRecordsRequest request;
      for (size_t bytes = 0; next < records.size() && bytes < kImportPageBytes; ++next) {
        bytes += (*request.add_records() = records[next]).ByteSizeLong();
      }
      added += context.connection().Call(&v1::Tuning::Stub::AddRecords, request).added();
    }
    context.result()["records"] = records.size();
    context.result()["added"] = added;
    context.Say(fmt::format("read {} records, of which {} were new", records.size(), added));
    return kDone;
  }

 private:
  std::vector<std::string> logs_;
};

class TuneMergeCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("LOG", "", "Logs to read", &logs_).Required();
    output_.Define(flags);
  }

  ExitStatus Run(Context& context) override {
    for (const v1::TuningRecord& record : ReadLogs(context, logs_)) output_.Add(record);
    return output_.Finish(context);
  }

 private:
  std::vector<std::string> logs_;
  LogOutput output_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeTuneExport() { return std::make_unique<TuneExportCommand>(); }
std::unique_ptr<Subcommand> MakeTuneImport() { return std::make_unique<TuneImportCommand>(); }
std::unique_ptr<Subcommand> MakeTuneMerge() { return std::make_unique<TuneMergeCommand>(); }

}  // namespace ingot::cli
