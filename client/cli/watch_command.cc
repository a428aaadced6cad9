#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "client/cli/compile_client.h"
#include "client/cli/compile_command.h"
#include "client/cli/file_watcher.h"
#include "client/cli/subcommand.h"

namespace ingot::cli {
namespace {

using WatchClock = std::chrono::steady_clock;

constexpr auto kWatchInterval = std::chrono::milliseconds(25);
// How long a failure is held back, in case the file was only between two steps of being saved.
constexpr auto kFailureGrace = std::chrono::milliseconds(500);
constexpr auto kReconnectInterval = std::chrono::seconds(5);

class WatchCommand final : public CompileCommand {
 public:
  WatchCommand() : CompileCommand(CompilingCommand::Kind::kWatch) {}

  ExitStatus Run(Context& context) override {
    context.connection();  // A malformed --server will not mend itself.
    job_ = Jobs(context).front();
    context.Report(job_.warnings);
    client_.emplace(context, /*session=*/true);
    context.Say(fmt::format("Watching {}; Ctrl-C stops.", Printable(job_.model.string())));
    while (true) {
      std::set<Path> paths = {job_.model};
      for (const auto& [path, identity] : client_->files().identities()) paths.insert(path);
      AwaitQuiet(paths, [&](std::chrono::milliseconds time) { client_->Idle(time); });

      const std::optional<ExitStatus> status = CompileVersion(context);
      if (!status) continue;
      context.FlushResult();
      AwaitChange(status == kUnreachable ? WatchClock::now() + kReconnectInterval
                                         : WatchClock::time_point::max());
    }
  }

 private:
  // Compiles the files as they are, and reports that, unless they change first.
  std::optional<ExitStatus> CompileVersion(Context& context) {
    try {
      const std::vector<CompileOutcome> outcomes = client_->Run(job_, [&] { return HasChanged(); });
      const bool ok = std::all_of(outcomes.begin(), outcomes.end(),
                                  [](const CompileOutcome& one) { return one.result.ok(); });
      if (!ok && AwaitChange(WatchClock::now() + kFailureGrace)) return std::nullopt;
      context.result()["version"] = versions_ + 1;
      const ExitStatus status = command_.Present(context, outcomes, client_->files().paths());
      if (ok) WriteSideFiles(context);
      ++versions_;
      return status;
    } catch (const Error& error) {
      if (error.diagnostic().code == code::kCancelled) return std::nullopt;
      if (AwaitChange(WatchClock::now() + kFailureGrace)) return std::nullopt;
      context.result() = {{"version", ++versions_}, {"ok", false}};
      return context.ReportCurrentError();
    }
  }

  // Asked for every message of a transfer, so it looks only now and then.
  bool HasChanged() {
    if (WatchClock::now() < next_look_) return false;
    next_look_ = WatchClock::now() + kWatchInterval;
    return client_->files().AnyChanged();
  }

  bool AwaitChange(WatchClock::time_point deadline) {
    while (!client_->files().AnyChanged()) {
      if (WatchClock::now() >= deadline) return false;
      client_->Idle(kWatchInterval);
    }
    return true;
  }

  CompileJob job_;
  std::optional<CompileClient> client_;
  WatchClock::time_point next_look_;
  int versions_ = 0;
};

}  // namespace

std::unique_ptr<Subcommand> MakeWatch() { return std::make_unique<WatchCommand>(); }

}  // namespace ingot::cli
