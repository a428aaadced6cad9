#include "client/cli/compile_client.h"

#include <list>
#include <thread>
#include <utility>

#include "client/cli/interrupts.h"
#include "client/cli/output_folder.h"
#include "support/model_name.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr int kMostFileAttempts = 3;
constexpr auto kReceiveSlice = std::chrono::milliseconds(20);
// Several heartbeats. Counted in slices, so that time spent suspended does not count.
constexpr int kMostSilentSlices = std::chrono::seconds(90) / kReceiveSlice;

// Throws the result's errors if another attempt may well end otherwise.
void ThrowIfTransient(const v1::CompileResult& result) {
  if (result.ok()) return;
  if (result.diagnostics().empty())
    Fail(wire::kProtocolError, "the daemon refused without a reason");
  const std::string& kind = result.diagnostics(0).code();
  if (IsWorthRetrying({.code = kind}) || kind == wire::kFileChanged) {
    throw Error(wire::DiagnosticsOf(result.diagnostics()));
  }
}

// Throws if the output that is about to be replaced may be that of another model beside this one,
// as with a-b.onnx and a_b.onnx.
void RefuseNamesakes(const Path& model) {
  const std::string name = DefaultModelName(model);
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(absolute(model).parent_path(), ignored)) {
    const Path& other = entry.path();
    if (other.extension() != model.extension() || other.filename() == model.filename() ||
        other.filename().native().starts_with('.') || DefaultModelName(other) != name) {
      continue;
    }
    throw Error({.code = kWouldOverwrite,
                 .message = fmt::format("this model and '{}' beside it both get the name '{}'",
                                        other.filename().string(), name),
                 .hint = "give each its own with --name"});
  }
}

}  // namespace

std::vector<CompileOutcome> CompileClient::Run(const CompileJob& job,
                                               const std::function<bool()>& superseded) {
  job_ = &job;
  superseded_ = superseded;
  uploaded_bytes_ = downloaded_bytes_ = 0;
  for (int attempt = 1;; ++attempt) {
    try {
      // Before the connection, so that a wrong path starts no daemon.
      files_.Clear(/*distrust=*/attempt > 1);
      const v1::CompileRequest request = MakeRequest();
      std::vector<CompileOutcome> outcomes;
      context_.connection().RetryOrFallBack([&] { outcomes = Attempt(request); });
      // Or else a build system would take the outputs for newer than the edit.
      if (session_ || attempt == kMostFileAttempts || !files_.AnyChanged()) return outcomes;
    } catch (const Error& error) {
      if (error.diagnostic().code != wire::kFileChanged || attempt == kMostFileAttempts) throw;
    }
  }
}

v1::CompileRequest CompileClient::MakeRequest() {
  v1::CompileRequest request;
  *request.mutable_model() = files_.Add(job_->model);
  *request.mutable_details() = job_->details;
  if (job_->tune) *request.mutable_tune() = *job_->tune;
  request.set_for_farm(job_->for_farm);
  request.set_takes_pieces(true);
  for (const CompileJob::Target& target : job_->targets) {
    v1::CompileOptions& options = *request.add_options() = target.options;
    if (job_->add_files) job_->add_files(files_, options);
  }
  return request;
}

std::vector<CompileOutcome> CompileClient::Attempt(const v1::CompileRequest& request) try {
  if (!stream_) stream_ = std::make_unique<CompileStream>(context_.connection(), session_);
  ++version_;
  v1::ClientMessage opening;
  *opening.mutable_request() = request;
  Send(opening);

  std::vector<CompileOutcome> outcomes;
  for (const CompileJob::Target& target : job_->targets) {
    outcomes.push_back(
        {target.options.name(), target.options.target(), target.output_dir, ReceiveResult()});
    ThrowIfTransient(outcomes.back().result);
  }
  WriteOutputs(outcomes);
  for (CompileOutcome& outcome : outcomes) {
    outcome.uploaded_bytes = std::exchange(uploaded_bytes_, 0);
    outcome.downloaded_bytes = std::exchange(downloaded_bytes_, 0);
  }
  if (!session_) std::exchange(stream_, nullptr)->Close();
  return outcomes;
} catch (const Error& error) {
  // A session's next version cancels this one. After anything else the stream is in doubt.
  if (!session_ || error.diagnostic().code != code::kCancelled) stream_.reset();
  throw;
}

void CompileClient::WriteOutputs(std::vector<CompileOutcome>& outcomes) {
  for (const auto& [path, identity] : files_.identities()) context_.own_files().AddInput(path);
  if (job_->check_outputs) job_->check_outputs(context_.own_files());
  std::vector<CompileOutcome*> written;
  std::vector<Path> paths;
  for (CompileOutcome& outcome : outcomes) {
    if (outcome.output_dir.empty() || !outcome.result.ok()) continue;
    written.push_back(&outcome);
    paths.push_back(outcome.output_dir);
  }
  const std::vector<FileDescriptor> locks = LockFolders(paths, [this] { ThrowIfUnwanted(); });
  // All is downloaded before anything is replaced, so that targets do not end up out of step.
  std::list<OutputFolder> folders;
  for (const CompileOutcome* outcome : written) {
    folders.emplace_back(outcome->output_dir, outcome->name, context_.own_files())
        .Stage(outcome->result, *this);
    if (job_->has_default_name && folders.back().replaces_earlier()) RefuseNamesakes(job_->model);
  }
  for (CompileOutcome* outcome : written) {
    outcome->changed = folders.front().Commit(files_.first_read());
    folders.pop_front();
  }
}

v1::CompileResult CompileClient::ReceiveResult() {
  v1::CompileResult result;
  while (true) {
    const v1::DaemonMessage message = Receive();
    if (!message.has_result()) Fail(wire::kProtocolError, "the daemon sent no result");
    result.MergeFrom(message.result().part());
    if (message.result().last()) return result;
  }
}

void CompileClient::ThrowIfUnwanted() const {
  ThrowIfInterrupted();
  if (superseded_ && superseded_()) Fail(code::kCancelled, "a newer version has come");
}

void CompileClient::Send(v1::ClientMessage& message) {
  ThrowIfUnwanted();
  message.set_version(version_);
  uploaded_bytes_ += message.ByteSizeLong();
  stream_->Send(message);
}

v1::DaemonMessage CompileClient::Receive() {
  for (int silent_slices = 0; silent_slices < kMostSilentSlices; ++silent_slices) {
    ThrowIfUnwanted();
    std::optional<v1::DaemonMessage> message = stream_->Receive(kReceiveSlice);
    if (!message) continue;
    silent_slices = 0;
    if (message->version() != version_) continue;
    downloaded_bytes_ += message->ByteSizeLong();

    if (message->has_progress()) {
      context_.ShowProgress(job_->model.filename().string() + ": " + message->progress().stage());
    } else if (message->has_locate()) {
      AnswerLocate(message->locate());
    } else if (const v1::Transfer& transfer = message->transfer(); wire::IsRequest(transfer)) {
      wire::AnswerTransfer(transfer, [&] { return files_.Offer(transfer.sha256()); }, *this);
    } else if (message->body_case() != v1::DaemonMessage::BODY_NOT_SET) {
      return std::move(*message);
    }
  }
  Fail(code::kUnavailable, "the daemon has stopped answering");
}

void CompileClient::AnswerLocate(const v1::LocateRequest& request) {
  v1::ClientMessage answer;
  auto& located = *answer.mutable_located()->mutable_files();
  for (const std::string& path : request.paths()) {
    const Path relative = Path(path).lexically_normal();
    if (!IsPlainRelativePath(relative.string())) {
      Fail(code::kInvalidModel, "refusing to read '{}', outside the model's folder", path);
    }
    if (auto file = files_.AddIfPresent(job_->model.parent_path() / relative))
      located[path] = *file;
  }
  Send(answer);
}

void CompileClient::SendTransfer(v1::Transfer transfer) {
  v1::ClientMessage message;
  *message.mutable_transfer() = std::move(transfer);
  Send(message);
}

v1::Transfer CompileClient::ReceiveTransfer() { return std::move(*Receive().mutable_transfer()); }

void CompileClient::Idle(std::chrono::milliseconds time) {
  if (!stream_) return std::this_thread::sleep_for(time);
  try {
    stream_->Receive(time);
  } catch (const Error&) {
    stream_.reset();  // The next job opens another.
  }
}

CompileOutcome CompileOrThrow(Context& context, const CompileJob& job) {
  context.set_subject(job.model);
  context.Report(job.warnings);
  CompileOutcome outcome = std::move(CompileClient(context).Run(job).at(0));
  std::vector<Diagnostic> diagnostics = wire::DiagnosticsOf(outcome.result.diagnostics());
  if (!outcome.result.ok()) throw Error(std::move(diagnostics));
  context.Report(diagnostics);
  return outcome;
}

}  // namespace ingot::cli
