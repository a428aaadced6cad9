#include "daemon/service/record_log.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <utility>

#include "daemon/service/daemon.h"
#include "ingot/v1/record_log.grpc.pb.h"
#include "support/log.h"
#include "wire/convert.h"
#include "wire/tuning_log.h"

namespace ingot {
namespace {

constexpr size_t kLogPageBytes = 512 << 10;
constexpr auto kLogPollInterval = std::chrono::seconds(1);
constexpr auto kLogCallTime = std::chrono::seconds(10);

// In their order, with one write for each run of one team. Job numbers are another daemon's, so
// they are left out.
int64_t AddStoredRecords(const google::protobuf::RepeatedPtrField<v1::StoredRecord>& stored,
                         tuning::RecordStore& records) {
  for (const v1::StoredRecord& one : stored) {
    if (one.team().empty()) Fail(wire::kBadRecord, "a record has no team");
    wire::CheckRecord(one.record());
  }
  int64_t added = 0;
  std::vector<tuning::Record> run;
  for (int i = 0; i < stored.size(); ++i) {
    run.push_back(stored[i].record());
    if (i + 1 < stored.size() && stored[i + 1].team() == stored[i].team()) continue;
    added += records.Append(stored[i].team(), std::exchange(run, {}));
  }
  return added;
}

class RecordLogService final : public v1::RecordLog::Service {
 public:
  explicit RecordLogService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status Read(grpc::ServerContext* context, const v1::ReadLogRequest* request,
                    v1::LogPage* page) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      size_t bytes = 0;
      daemon_.records.Scan(request->after(), [&](const v1::StoredRecord& stored) {
        *page->add_records() = stored;
        return (bytes += stored.ByteSizeLong()) < kLogPageBytes;
      });
      page->set_last_sequence(daemon_.records.last_sequence());
    });
  }

  grpc::Status Restore(grpc::ServerContext* context, const v1::RestoreRequest* request,
                       v1::AddRecordsResponse* response) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) {
      response->set_added(AddStoredRecords(request->records(), daemon_.records));
    });
  }

 private:
  Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRecordLogService(Daemon& daemon) {
  return std::make_unique<RecordLogService>(daemon);
}

RecordFollower::RecordFollower(const CoordinatorLink& coordinator, tuning::RecordStore& records)
    : coordinator_(coordinator),
      records_(records),
      ticker_(kLogPollInterval, [this] { CatchUp(); }) {}

void RecordFollower::CatchUp() {
  try {
    while (!stopping_ && CopyPage()) continue;
    if (!current_.exchange(true))
      Log(Severity::kNote, "following {}", coordinator_.endpoint().address());
    last_failure_.clear();
  } catch (const std::exception& error) {
    current_ = false;
    if (std::exchange(last_failure_, error.what()) == error.what()) return;
    Log(Severity::kWarning, "cannot follow {}: {}", coordinator_.endpoint().address(),
        error.what());
  }
}

bool RecordFollower::CopyPage() {
  const uint64_t copied = last_.sequence();
  v1::ReadLogRequest request;
  request.set_after(copied == 0 ? 0 : copied - 1);
  const auto context = coordinator_.endpoint().NewContext();
  context->set_deadline(std::chrono::system_clock::now() + kLogCallTime);
  v1::LogPage page;
  const grpc::Status status =
      v1::RecordLog::Stub(coordinator_.channel()).Read(context.get(), request, &page);
  if (!status.ok()) throw wire::ErrorOf(status);

  if (copied > 0) {
    if (page.records().empty() || wire::Canonical(page.records(0)) != wire::Canonical(last_)) {
      last_.Clear();
      return true;
    }
    page.mutable_records()->DeleteSubrange(0, 1);
  }
  if (page.records().empty()) return false;
  AddStoredRecords(page.records(), records_);
  last_ = *page.records().rbegin();
  return last_.sequence() < page.last_sequence();
}

}  // namespace ingot
