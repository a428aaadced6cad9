#include "daemon/service/conversation.h"

#include <chrono>
#include <exception>
#include <list>
#include <utility>

#include "daemon/requests/build.h"
#include "daemon/service/heartbeat.h"
#include "daemon/tuning/jobs/coordinator.h"
#include "support/mutex.h"
#include "wire/convert.h"
#include "wire/transfer.h"

namespace ingot {
namespace {

constexpr int kMostOptionsPerRequest = 64;
constexpr size_t kPageBytes = 512 << 10;
constexpr size_t kPathsPerLocate = 128;
// Asking gRPC about cancellation costs a system call.
constexpr auto kCancellationPollInterval = std::chrono::milliseconds(5);

// Moves the items of `whole`'s lists into as many pages as they need. The rest goes in the first.
std::vector<v1::CompileResult> Paginate(v1::CompileResult whole) {
  std::vector<v1::CompileResult> pages(1);
  if (whole.ByteSizeLong() > kPageBytes) {
    size_t used = kPageBytes;
    const auto spread = [&](auto list_of) {
      for (auto& item : *list_of(whole)) {
        const size_t size = item.ByteSizeLong() + 8;
        if (used + size > kPageBytes) {
          pages.emplace_back();
          used = 0;
        }
        used += size;
        list_of(pages.back())->Add(std::move(item));
      }
      list_of(whole)->Clear();
    };
    using Result = v1::CompileResult;
    spread([](Result& result) { return result.mutable_diagnostics(); });
    spread([](Result& result) { return result.mutable_outputs(); });
    spread([](Result& result) { return result.mutable_layers(); });
    spread([](Result& result) { return result.mutable_kernels(); });
  }
  pages.front() = std::move(whole);
  return pages;
}

class Conversation final : public Requester, public wire::TransferLink {
 public:
  Conversation(const BuildResources& resources, const std::string& team, uint64_t version,
               ClientLink& link)
      : resources_(resources),
        team_(team),
        files_(resources.store, team),
        version_(version),
        link_(link) {}

  void Hold(const v1::CompileRequest& request) {
    if (request.options().empty() || request.options_size() > kMostOptionsPerRequest) {
      Fail(wire::kProtocolError, "a request needs from 1 to {} sets of options",
           kMostOptionsPerRequest);
    }
    for (const v1::CompileOptions& options : request.options()) {
      Build& build = builds_.emplace_back(resources_, *this, request.model(), options);
      v1::CompileResult result = build.Run(request.details());
      if (!request.takes_pieces()) build.NameWhole(result);
      if (result.ok() && request.has_tune()) {
        result.set_tuning_job(
            resources_.tuner.Start(*this, request.model(), options, request.tune()));
      }
      SendResult(std::move(result));
    }
    heartbeat_.reset();

    while (const std::optional<v1::ClientMessage> message = link_.Receive()) {
      if (message->has_request())
        Fail(wire::kProtocolError, "only a Session takes a second request");
      // Anything else is the rest of an upload that was given up.
      if (!wire::IsRequest(message->transfer())) continue;
      wire::AnswerTransfer(
          message->transfer(), [&] { return Offer(message->transfer().sha256()); }, *this);
      heartbeat_.reset();
    }
  }

  const std::string& team() const override { return team_; }

  LocatedFiles Locate(const std::vector<std::string>& paths) override {
    LocatedFiles result;
    for (size_t next = 0; next < paths.size();) {
      v1::DaemonMessage question;
      v1::LocateRequest& batch = *question.mutable_locate();
      for (; next < paths.size() && batch.paths_size() < kPathsPerLocate; ++next) {
        if (Printable(paths[next]) != paths[next]) {
          Fail(code::kInvalidModel, "the path '{}' is not printable UTF-8", paths[next]);
        }
        batch.add_paths(paths[next]);
      }
      Send(question);
      const v1::ClientMessage answer = Expect(v1::ClientMessage::kLocated);
      for (const std::string& path : batch.paths()) {
        const auto found = answer.located().files().find(path);
        std::optional<v1::File>& file = result[path];
        if (found != answer.located().files().end()) file = found->second;
      }
    }
    return result;
  }

  cache::StoredFile Fetch(const v1::File& file) override {
    const Digest digest = wire::DigestOf(file);
    if (file.sha256().empty()) return {digest, cache::Blob(Bytes(file.content()))};
    const auto known = fetched_.find(digest);
    if (known != fetched_.end() && known->second.blob.IsIntact()) return known->second;

    Checkpoint("receiving");
    std::optional<cache::StoredFile> stored = files_.Find(digest);
    if (!stored) stored = Upload(file, digest);
    return fetched_.insert_or_assign(digest, *stored).first->second;
  }

  void Checkpoint(std::string_view stage) override {
    if (!heartbeat_) {
      heartbeat_.emplace([this](const std::string& current) {
        v1::DaemonMessage message;
        message.mutable_progress()->set_stage(Printable(current));
        TrySend(message);
      });
    }
    heartbeat_->SetStage(stage);
    if (const auto now = std::chrono::steady_clock::now(); now >= next_poll_) {
      next_poll_ = now + kCancellationPollInterval;
      cancelled_ = cancelled_ || link_.IsCancelled();
    }
    if (cancelled_) Cancel();
  }

  void SendTransfer(v1::Transfer transfer) override {
    v1::DaemonMessage message;
    *message.mutable_transfer() = std::move(transfer);
    Send(message);
  }

  v1::Transfer ReceiveTransfer() override {
    return std::move(*Expect(v1::ClientMessage::kTransfer).mutable_transfer());
  }

 private:
  [[noreturn]] void Cancel() {
    cancelled_ = true;
    Fail(code::kCancelled, "the client no longer wants this version");
  }

  bool TrySend(v1::DaemonMessage& message) {
    message.set_version(version_);
    const Lock lock(send_mutex_);
    return link_.Send(message);
  }

  void Send(v1::DaemonMessage& message) {
    if (cancelled_ || link_.IsCancelled() || !TrySend(message)) Cancel();
  }

  v1::ClientMessage Expect(v1::ClientMessage::BodyCase body) {
    std::optional<v1::ClientMessage> message = link_.Receive();
    if (!message && link_.IsCancelled()) Cancel();
    if (!message || message->body_case() != body) {
      Fail(wire::kProtocolError, "the client did not answer the daemon's request for a file");
    }
    return std::move(*message);
  }

  cache::StoredFile Upload(const v1::File& file, const Digest& digest) {
    // After a failure the stream may still hold parts of that upload.
    if (upload_failure_) std::rethrow_exception(upload_failure_);
    try {
      wire::Download download(*this, file);
      for (const ChunkedFile& basis : files_.Similar(download.chunks())) download.AddBasis(basis);
      do {
        const auto read = [&](const Append& append) { download.Read(append); };
        if (auto stored = files_.AddUpload(digest, download.chunks(), read)) return *stored;
      } while (download.Reset());
      Fail(wire::kFileChanged, "a file does not match its digest; was it being written?");
    } catch (const Error&) {
      upload_failure_ = std::current_exception();
      throw;
    }
  }

  void SendResult(v1::CompileResult result) {
    std::vector<v1::CompileResult> pages = Paginate(std::move(result));
    for (v1::CompileResult& page : pages) {
      v1::DaemonMessage message;
      message.mutable_result()->set_last(&page == &pages.back());
      *message.mutable_result()->mutable_part() = std::move(page);
      Send(message);
    }
  }

  wire::OfferedFile Offer(const std::string& sha256) {
    for (Build& build : builds_) {
      if (const std::optional<cache::StoredFile> file = build.Output(sha256)) {
        return {file->blob.size(), file->blob.Reader(),
                [this, file] { return files_.Chunked(*file).chunks; }, file->Pieces()};
      }
    }
    Fail(wire::kProtocolError, "that is not an output of this request");
  }

  const BuildResources& resources_;
  const std::string team_;
  const cache::TeamFiles files_;
  const uint64_t version_;
  ClientLink& link_;

  std::map<Digest, cache::StoredFile> fetched_;
  std::exception_ptr upload_failure_;
  std::list<Build> builds_;
  bool cancelled_ = false;
  std::chrono::steady_clock::time_point next_poll_;
  absl::Mutex send_mutex_;
  std::optional<Heartbeat> heartbeat_;  // Only while there is slow work.
};

}  // namespace

void Converse(const BuildResources& resources, const std::string& team,
              const v1::ClientMessage& opening, ClientLink& link) {
  if (!opening.has_request()) Fail(wire::kProtocolError, "a stream must start with a request");
  Conversation(resources, team, opening.version(), link).Hold(opening.request());
}

v1::DaemonMessage RefusalMessage(uint64_t version, const Error& error) {
  v1::DaemonMessage message;
  message.set_version(version);
  v1::ResultPage& page = *message.mutable_result();
  wire::AddDiagnostics(error.diagnostics(), *page.mutable_part()->mutable_diagnostics());
  page.set_last(true);
  return message;
}

}  // namespace ingot
