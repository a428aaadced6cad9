#include "client/cli/tune_follower.h"

#include <fcntl.h>
#include <grpcpp/client_context.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>
#include <utility>

#include "ingot/v1/tuning.grpc.pb.h"
#include "support/stream.h"
#include "support/text.h"
#include "wire/convert.h"
#include "wire/tuning_log.h"

namespace ingot::cli {
namespace {

constexpr auto kDaemonRestartAllowance = std::chrono::minutes(2);
constexpr auto kFollowRetryPause = std::chrono::milliseconds(200);
constexpr auto kPlainProgressInterval = std::chrono::seconds(10);

// A log that grows as records come. Each is one write, so several clients may share the file.
class GrowingLog {
 public:
  explicit GrowingLog(Path path) : path_(std::move(path)) {
    if (path_.empty()) return;
    CheckTuningLog(path_);
    MakeDirectories(absolute(path_).parent_path());
    file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
    if (!file_) FailOnFile("write", path_, errno);
    const std::string text = is_regular_file(path_) ? ReadTextFile(path_) : "";
    for (const std::string_view line : SplitLines(text)) lines_.insert(Digest::Of(line));
    if (!text.empty() && !text.ends_with('\n')) Write("\n");
  }

  void Add(const v1::TuningRecord& record) {
    if (!file_) return;
    const std::string line = wire::FormatRecord(record);
    if (lines_.insert(Digest::Of(line)).second) Write(line + "\n");
  }

 private:
  void Write(std::string_view text) {
    while (!text.empty()) {
      const ssize_t written = write(file_.get(), text.data(), text.size());
      if (written < 0 && errno != EINTR) FailOnFile("write", path_, errno);
      text.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  const Path path_;
  FileDescriptor file_;
  std::set<Digest> lines_;
};

std::string ProgressLine(const v1::TuningJob& job) {
  constexpr int kBarWidth = 20;
  const auto share = [](double used, int64_t budget) {
    return budget > 0 ? used / static_cast<double>(budget) : 0;
  };
  const double done = std::max(share(static_cast<double>(job.trials()), job.settings().trials()),
                               share(job.seconds(), job.settings().seconds()));
  const int filled = static_cast<int>(std::clamp(done, 0.0, 1.0) * kBarWidth);
  return fmt::format("[{:<{}}] {} trials, {:.1f}% saved: {}", std::string(filled, '#'), kBarWidth,
                     job.trials(), 100 * job.gain(), Printable(job.stage()));
}

std::string CostText(int64_t cost, v1::CostUnit unit) {
  if (unit == v1::COST_UNIT_INSTRUCTIONS || unit == v1::COST_UNIT_ESTIMATED_CYCLES)
    return std::to_string(cost);
  return fmt::format("{:.1f}", static_cast<double>(cost) / 1e3);
}

std::string BeforeAndAfter(const v1::TuningJob& job) {
  constexpr size_t kWidestName = 40;
  const char* const unit = job.unit() == v1::COST_UNIT_INSTRUCTIONS       ? "instructions"
                           : job.unit() == v1::COST_UNIT_ESTIMATED_CYCLES ? "estimated cycles"
                           : job.unit() == v1::COST_UNIT_NANOSECONDS      ? "us"
                                                                          : "emulated us";
  std::vector<std::vector<std::string>> rows = {
      {"layer", "emitter", fmt::format("before ({})", unit), "after", "saved", "schedule"}};
  const auto add_row = [&](const v1::TuningJob::Layer& layer) {
    const double saved =
        1 - static_cast<double>(layer.after()) / static_cast<double>(layer.before());
    rows.push_back({Excerpt(layer.nodes(), kWidestName), Printable(layer.emitter()),
                    CostText(layer.before(), job.unit()), CostText(layer.after(), job.unit()),
                    saved == 0 ? "" : fmt::format("{:.1f}%", 100 * saved),
                    Printable(layer.changes()) + (layer.reused() ? " (tuned before)" : "")});
  };
  v1::TuningJob::Layer total;
  total.set_nodes("total");
  for (const v1::TuningJob::Layer& layer : job.layers()) {
    add_row(layer);
    total.set_before(total.before() + layer.before());
    total.set_after(total.after() + layer.after());
  }
  if (job.layers().empty()) return "";
  add_row(total);
  return FormatTable("llrrrl", rows);
}

ExitStatus PresentJob(Context& context, const v1::TuningJob& job, const Path& log) {
  Json& shown = context.result()["job"] = JsonOf(job);
  shown.erase("diagnostics");
  context.Report(wire::DiagnosticsOf(job.diagnostics()));
  if (job.state() == v1::TuningJob::STATE_RUNNING) return kDone;
  if (job.state() != v1::TuningJob::STATE_DONE) {
    context.Say(fmt::format("job {0} is {1} after {2} trials; `ingot tune resume {0}` goes on",
                            job.id(), JobStateName(job), job.trials()));
    return kRefused;
  }
  context.Print(BeforeAndAfter(job));
  context.Say(fmt::format(
      "job {}: {:.1f}% saved on '{}'. {} trials ({} failed) in {:.0f} s; {} of {} tunable kernels "
      "were tuned before",
      job.id(), 100 * job.gain(), Printable(job.settings().device_class()), job.trials(),
      job.failed_trials(), job.seconds(), job.kernels_reused(), job.kernels()));
  if (job.gain() > 0) {
    context.Say(fmt::format("compile with --tuning {}", log.empty() ? "latest" : log.string()));
  }
  return kDone;
}

class JobWatcher {
 public:
  JobWatcher(Context& context, int64_t id, const Path& log,
             const std::function<bool(const v1::TuningJob&)>& on_running)
      : context_(context), log_(log), on_running_(on_running) {
    request_.set_id(id);
    if (log.empty()) request_.set_after(UINT64_MAX);
  }

  v1::TuningJob Run() {
    while (true) {
      try {
        context_.connection().Retry([&] { ReadUpdates(); });
        return job_;
      } catch (const Error& error) {
        const bool may_return = job_.id() != 0 && Deadline::clock::now() < give_up_;
        if (error.diagnostic().code != code::kUnavailable || !may_return) throw;
      }
      context_.ShowProgress("waiting for the daemon to come back");
      std::this_thread::sleep_for(kFollowRetryPause);
    }
  }

 private:
  void ReadUpdates() {
    Connection& connection = context_.connection();
    const auto call = connection.NewContext();
    const auto stream = v1::Tuning::Stub(connection.channel()).FollowJob(call.get(), request_);
    for (v1::JobUpdate update; stream->Read(&update);) {
      give_up_ = DeadlineAfter(kDaemonRestartAllowance);
      for (const v1::StoredRecord& stored : update.records()) {
        log_.Add(stored.record());
        request_.set_after(std::max(request_.after(), stored.sequence()));
      }
      if (!update.has_job()) continue;
      job_ = update.job();
      if (job_.state() != v1::TuningJob::STATE_RUNNING) continue;
      if (!on_running_(job_)) return call->TryCancel();
      Show(job_);
    }
    connection.Check(stream->Finish());
    if (job_.state() == v1::TuningJob::STATE_RUNNING) {
      Fail(code::kUnavailable, "the daemon ended the call early");
    }
  }

  void Show(const v1::TuningJob& job) {
    context_.ShowProgress(ProgressLine(job));
    if (isatty(STDERR_FILENO) != 0 || Deadline::clock::now() < next_plain_line_) return;
    context_.Say(ProgressLine(job));
    next_plain_line_ = DeadlineAfter(kPlainProgressInterval);
  }

  Context& context_;
  GrowingLog log_;
  const std::function<bool(const v1::TuningJob&)>& on_running_;
  v1::FollowJobRequest request_;
  v1::TuningJob job_;
  Deadline give_up_;
  Deadline next_plain_line_ = DeadlineAfter(kPlainProgressInterval);
};

}  // namespace

void CheckTuningLog(const Path& path) {
  // Other tools' records may share the file.
  OwnFiles().Check(path, [](const Path& log) {
    const std::string start = DecodeText(StartOfFile(log), log.string());
    return !start.starts_with("# ingot backup") &&
           std::ranges::all_of(SplitLines(start), [](std::string_view line) {
             return line.empty() || line[0] == '#' || line[0] == '{';
           });
  });
}

std::string JobStateName(const v1::TuningJob& job) {
  constexpr const char* kNames[] = {"unknown", "running", "done", "cancelled", "failed"};
  return kNames[v1::TuningJob::State_IsValid(job.state()) ? job.state() : 0];
}

ExitStatus FollowTuningJob(Context& context, int64_t id, const Path& log,
                           const std::function<bool(const v1::TuningJob&)>& on_running) {
  return PresentJob(context, JobWatcher(context, id, log, on_running).Run(), log);
}

}  // namespace ingot::cli
