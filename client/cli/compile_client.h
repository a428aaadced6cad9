#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/compile_stream.h"
#include "client/cli/local_files.h"
#include "client/cli/subcommand.h"
#include "client/commands/job.h"

namespace ingot::cli {

// Runs compiles on the daemon: sends what it lacks of their files, and writes what changed of their
// outputs. A broken call is started again, and so is one whose files changed under it.
class CompileClient : private wire::TransferLink {
 public:
  // A session keeps one stream for all of its jobs.
  explicit CompileClient(Context& context, bool session = false)
      : context_(context), session_(session) {}

  // One outcome per target; a refusal is an outcome too. Throws `cancelled` as soon as
  // `superseded`, which is asked many times a second, is true.
  std::vector<CompileOutcome> Run(const CompileJob& job,
                                  const std::function<bool()>& superseded = {});

  // Keeps a session's stream alive for this long.
  void Idle(std::chrono::milliseconds time);

  // The files of the last job, whether or not it succeeded.
  const LocalFiles& files() const { return files_; }

 private:
  v1::CompileRequest MakeRequest();
  std::vector<CompileOutcome> Attempt(const v1::CompileRequest& request);
  void WriteOutputs(std::vector<CompileOutcome>& outcomes);
  v1::CompileResult ReceiveResult();
  void ThrowIfUnwanted() const;
  void Send(v1::ClientMessage& message);
  // The next message that is not for us to answer or to show.
  v1::DaemonMessage Receive();
  void AnswerLocate(const v1::LocateRequest& request);
  void SendTransfer(v1::Transfer transfer) override;
  v1::Transfer ReceiveTransfer() override;

  Context& context_;
  const bool session_;
  std::unique_ptr<CompileStream> stream_;
  uint64_t version_ = 0;
  LocalFiles files_;

  const CompileJob* job_ = nullptr;
  std::function<bool()> superseded_;
  int64_t uploaded_bytes_ = 0;
  int64_t downloaded_bytes_ = 0;
};

// Runs a job with one target. Reports its warnings; throws its errors. For subcommands that need a
// compiled model, together with CompileFlags:
//   const TempDir folder;
//   const CompileOutcome outcome = CompileOrThrow(context, compile_flags_.Job(folder.path()));
CompileOutcome CompileOrThrow(Context& context, const CompileJob& job);

}  // namespace ingot::cli
