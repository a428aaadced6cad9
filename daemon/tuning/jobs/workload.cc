#include "daemon/tuning/jobs/workload.h"

#include <algorithm>
#include <utility>

#include "support/plain_data.h"
#include "wire/convert.h"
#include "wire/tuning_log.h"

namespace ingot::tuning {
namespace {

// What one program may hold, where the target does not say.
constexpr int64_t kHostedProgramBytes = int64_t{512} << 20;
constexpr int64_t kBareProgramBytes = 4 << 20;
constexpr int64_t kCodeAllowance = 16 << 10;

class ContestantSink final : public FileSink {
 public:
  explicit ContestantSink(Contestant* contestant) : contestant_(contestant) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    if (contestant_ == nullptr) Fail(code::kInternal, "the compiler wrote a file unasked");
    std::string text;
    produce([&](std::string_view piece) { text += piece; });
    contestant_->files.insert_or_assign(name, cache::Blob(Bytes(std::move(text))));
  }

 private:
  Contestant* const contestant_;
};

// The search indexes by these, and they come from a process that has parsed a model.
bool IsSound(const KernelOutline& kernel, size_t layers) {
  const auto has_preferred = [](const Knob& knob) {
    return std::ranges::count(knob.choices, knob.preferred) > 0;
  };
  return !kernel.layers.empty() && std::ranges::max(kernel.layers) < layers &&
         std::ranges::all_of(kernel.knobs, has_preferred);
}

}  // namespace

Workload::Workload(const BuildResources& resources, const Path& folder, v1::TuningJob job,
                   const v1::Device& device, std::function<void()> checkpoint)
    : resources_(resources),
      job_(std::move(job)),
      target_(ParseTarget(job_.options().target(), job_.options().float_abi())),
      files_(SavedJobFiles(folder, job_, std::move(checkpoint))) {
  // The C compiler takes longer over weights as C, but firmware projects need them so.
  job_.mutable_options()->set_weights(device.device().starts_with("serial:") ? "c" : "incbin");
  const Lock lock(mutex_);
  outline_ = DecodePlain<ModelOutline>(Load());
  for (const KernelOutline& kernel : outline_.kernels) {
    if (!IsSound(kernel, outline_.layers.size())) Fail(code::kInternal, "a kernel is malformed");
    const v1::KernelDescription description = DescribeKernel(kernel.identity);
    kernels_.push_back({kernel, kernels_.size(), description, wire::KernelId(description)});
  }
}

Workload::~Workload() = default;

std::string Workload::Load() const {
  process_.reset();
  auto process = std::make_unique<JobProcess>(resources_, *files_, job_);
  ContestantSink nowhere(nullptr);
  std::string outline = process->session->Ask(sandbox::Topic::kOutline, {}, nowhere);
  process->host.turn().Rest();
  process_ = std::move(process);
  return outline;
}

std::string Workload::Ask(sandbox::Topic topic, std::string_view body, Contestant* files) const {
  ContestantSink sink(files);
  const Lock lock(mutex_);
  for (bool may_retry = true;; may_retry = false) {
    if (!process_) Load();
    try {
      return process_->session->Ask(topic, body, sink);
    } catch (const Error& error) {
      process_.reset();
      // Between compiles that need its memory, the process is the first to be ended.
      if (!may_retry || error.diagnostic().code != wire::kOverloaded) throw;
    }
  }
}

std::optional<Candidate> Workload::Lower(const TunableKernel& kernel,
                                         const Settings& schedule) const {
  return DecodePlain<std::optional<Candidate>>(
      Ask(sandbox::Topic::kLowerTrial, EncodePlain(std::pair(kernel.number, schedule))));
}

Contestant Workload::Package(const TunableKernel& kernel, const Candidate& candidate,
                             const std::string& name) const {
  Contestant contestant{name};
  const sandbox::TrialOrder order{name, {{kernel.number, candidate.schedule}}};
  Ask(sandbox::Topic::kPackageTrial, EncodePlain(order), &contestant);
  return contestant;
}

std::optional<Contestant> Workload::PackageWhole(const std::map<size_t, Settings>& schedules,
                                                 const std::string& name) const {
  Contestant contestant{name};
  const sandbox::TrialOrder order{name, schedules};
  if (!DecodePlain<bool>(Ask(sandbox::Topic::kPackageWhole, EncodePlain(order), &contestant)))
    return std::nullopt;
  return contestant;
}

Exercise Workload::ExerciseOf(std::optional<size_t> kernel) const {
  auto ports = DecodePlain<TrialPorts>(Ask(sandbox::Topic::kTrialPorts, EncodePlain(kernel)));
  Exercise exercise{.outputs = std::move(ports.outputs)};
  for (const auto& [type, bytes] : ports.inputs) exercise.inputs.emplace_back(type, bytes);
  return exercise;
}

int64_t Workload::CopiesThatFit(int64_t weight_bytes) const {
  const int64_t room = target_.flash_bytes > 0        ? target_.flash_bytes * 3 / 4
                       : target_.is_microcontroller() ? kBareProgramBytes
                                                      : kHostedProgramBytes;
  return room / (std::max<int64_t>(weight_bytes, 0) + kCodeAllowance);
}

}  // namespace ingot::tuning
