// `ingot tune`, and the commands about its jobs.

#include <nlohmann/json.hpp>
#include <random>

#include "client/cli/device_flags.h"
#include "client/cli/tune_follower.h"
#include "client/cli/tune_lender.h"
#include "client/commands/compile_flags.h"
#include "devices/worker/worker.h"
#include "ingot/v1/tuning.grpc.pb.h"

namespace ingot::cli {
namespace {

constexpr int64_t kLongestTuningSeconds = int64_t{366} * 24 * 3600;

// "90", "90s", "3m" or "2h".
int64_t SecondsFlag(std::string_view text) {
  const int64_t unit = text.ends_with('h') ? 3600 : text.ends_with('m') ? 60 : 1;
  if (unit > 1 || text.ends_with('s')) text.remove_suffix(1);
  return unit * IntegerFlag(text, 1, kLongestTuningSeconds / unit);
}

v1::TuningJob CancelTuningJob(Context& context, int64_t id, bool discard) {
  v1::CancelJobRequest request;
  request.set_id(id);
  request.set_discard(discard);
  return context.connection().Call(&v1::Tuning::Stub::CancelJob, request);
}

// What the commands that set a job going have in common.
class AttendFlags {
 public:
  void Define(Flags& flags) {
    flags.Add("--device", "DEVICE",
              "host, qemu, serial:PORT, adb[:SERIAL] or farm[:LABEL] (default: any worker that "
              "runs the target, or else this machine)",
              &device);
    flags.Add("--log", "FILE", "Append the job's records to this file",
              [this](const std::string& path) { CheckTuningLog(log_ = path); });
    flags.Switch("--detach", "Leave once the job has a device, or at once for the farm", &detach_);
  }

  ExitStatus Attend(Context& context, int64_t id, const std::string& label) const {
    context.Say(fmt::format("job {0} runs on the daemon; `ingot tune cancel {0}` stops it", id));
    LocalLender lender(context, device);
    const bool lends = !NamesFarm(device) && label.empty();
    const auto on_running = [&](const v1::TuningJob& job) {
      try {
        if (lends) lender.Serve(job);
      } catch (const Error&) {
        CancelTuningJob(context, id, /*discard=*/false);
        throw;
      }
      return !detach_ || (lends && job.devices() == 0);
    };
    return FollowTuningJob(context, id, log_, on_running);
  }

  std::string device;

 private:
  Path log_;
  bool detach_ = false;
};

class TuneCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("MODEL", "", "A TFLite or ONNX file", &compile_.model);
    attend_.Define(flags);
    DefineSearchFlags(flags);
    compile_.DefineOptions(flags);
  }

  ExitStatus Run(Context& context) override {
    if (compile_.model.empty()) {
      throw Error(Diagnostic{.code = kUsageError,
                             .message = "name a model or a command",
                             .hint = "see 'ingot tune --help'"});
    }
    CompileJob job = compile_.Job({});
    ChooseDevices(job.targets[0].options.target());
    std::random_device random;
    settings_.set_key(fmt::format("{:x}-{:x}-{:x}", random(), random(), random()));
    job.tune = settings_;
    const int64_t id = CompileOrThrow(context, job).result.tuning_job();
    if (id == 0) Fail(code::kInvalidOption, "this daemon cannot tune: upgrade it");
    return attend_.Attend(context, id, settings_.label());
  }

 private:
  void DefineSearchFlags(Flags& flags) {
    flags.Add("--trials", "N", "Stop after this many (default: 200, unless --time is given)",
              [this](const std::string& n) { settings_.set_trials(IntegerFlag(n, 1, INT32_MAX)); });
    flags.Add("--time", "TIME", "Stop searching after this long, such as 90s, 3m or 2h",
              [this](const std::string& text) { settings_.set_seconds(SecondsFlag(text)); });
    flags.Add("--again", "", "Search on for kernels that the team has already tuned",
              [this](const std::string&) { settings_.set_again(true); });
    flags.Add("--device-class", "CLASS",
              "Which of the farm's classes (default: the first that is free)",
              [this](const std::string& name) { settings_.set_device_class(Printable(name)); });
    flags.Add("--batch", "N", "The most candidates in one program (default: 8)",
              [this](const std::string& n) { settings_.set_batch(IntegerFlag(n, 1, 64)); });
    flags.Add("--timeout", "SECONDS", "After which a kernel counts as hung (default: 30)",
              [this](const std::string& text) {
                settings_.set_timeout_milliseconds(1000 * IntegerFlag(text, 1, 24 * 3600));
              });
    flags.Choice("--search", {"guided", "random"}, "How candidates are chosen (default: guided)",
                 settings_.mutable_search());
    flags.Add("--seed", "N", "For the search (default: 0)",
              [this](const std::string& n) { settings_.set_seed(IntegerFlag(n, 0, INT64_MAX)); });
  }

  // A device of this machine stands for its class, so that workers like it help.
  void ChooseDevices(const std::string& target) {
    const std::string& device = attend_.device;
    if (device.starts_with("farm:")) settings_.set_label(Printable(device.substr(5)));
    if (device.empty() || NamesFarm(device)) return;
    settings_.set_device_class(
        DescribeDevice({.device = device, .board = target}, HostTarget()).device_class());
  }

  CompileFlags compile_;
  AttendFlags attend_;
  v1::TuningSettings settings_;
};

class TuneListCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    const v1::ListJobsResponse list = context.connection().Call(&v1::Tuning::Stub::ListJobs, {});
    context.result() = JsonOf(list);
    std::vector<std::vector<std::string>> rows = {
        {"job", "model", "target", "device class", "trials", "seconds", "saved", "state"}};
    for (const v1::TuningJob& job : list.jobs()) {
      rows.push_back({std::to_string(job.id()), Printable(job.options().name()),
                      Printable(job.options().target()), Printable(job.settings().device_class()),
                      std::to_string(job.trials()), fmt::format("{:.0f}", job.seconds()),
                      fmt::format("{:.1f}%", 100 * job.gain()),
                      job.stage().empty() ? JobStateName(job) : Printable(job.stage())});
    }
    context.Print(FormatTable("rlllrrrl", rows));
    return kDone;
  }
};

class JobCommand : public Subcommand {
 public:
  void Define(Flags& flags) override { flags.Add("JOB", "", "The job's number", &id_).Required(); }

 protected:
  int id_ = 0;
};

class TuneFollowCommand final : public JobCommand {
 public:
  void Define(Flags& flags) override {
    JobCommand::Define(flags);
    flags.Add("--log", "FILE", "Append the job's records, from its first, to this file", &log_);
  }
  ExitStatus Run(Context& context) override {
    return FollowTuningJob(context, id_, log_, [](const v1::TuningJob&) { return true; });
  }

 private:
  Path log_;
};

class TuneCancelCommand final : public JobCommand {
 public:
  void Define(Flags& flags) override {
    JobCommand::Define(flags);
    flags.Switch("--discard", "Also delete its copy of the model; its records stay", &discard_);
  }
  ExitStatus Run(Context& context) override {
    const v1::TuningJob job = CancelTuningJob(context, id_, discard_);
    context.result()["job"] = JsonOf(job);
    context.Say(fmt::format("job {} is {}, after {} trials", id_, JobStateName(job), job.trials()));
    return kDone;
  }

 private:
  bool discard_ = false;
};

class TuneResumeCommand final : public JobCommand {
 public:
  void Define(Flags& flags) override {
    JobCommand::Define(flags);
    attend_.Define(flags);
  }
  ExitStatus Run(Context& context) override {
    v1::ResumeJobRequest request;
    request.set_id(id_);
    const v1::TuningJob job = context.connection().Call(&v1::Tuning::Stub::ResumeJob, request);
    return attend_.Attend(context, id_, job.settings().label());
  }

 private:
  AttendFlags attend_;
};

}  // namespace

std::unique_ptr<Subcommand> MakeTune() { return std::make_unique<TuneCommand>(); }
std::unique_ptr<Subcommand> MakeTuneList() { return std::make_unique<TuneListCommand>(); }
std::unique_ptr<Subcommand> MakeTuneFollow() { return std::make_unique<TuneFollowCommand>(); }
std::unique_ptr<Subcommand> MakeTuneCancel() { return std::make_unique<TuneCancelCommand>(); }
std::unique_ptr<Subcommand> MakeTuneResume() { return std::make_unique<TuneResumeCommand>(); }

}  // namespace ingot::cli
