#include "daemon/requests/sandbox/child.h"

#include <unistd.h>

#include "daemon/requests/options.h"
#include "daemon/requests/sandbox/channel.h"
#include "daemon/requests/sandbox/confine.h"
#include "driver/stages.h"
#include "driver/trials.h"
#include "support/plain_data.h"
#include "wire/convert.h"

namespace ingot::sandbox {
namespace {

class ForwardingSink final : public FileSink {
 public:
  ForwardingSink(Channel& channel, Topic opening) : channel_(channel), opening_(opening) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    constexpr size_t kPieceBytes = 256 << 10;
    channel_.Send(opening_, name);
    std::string pending;
    produce([&](std::string_view data) {
      if (pending.size() + data.size() >= kPieceBytes) {
        if (!pending.empty()) channel_.Send(Topic::kData, pending);
        pending.clear();
        for (; data.size() >= kPieceBytes; data.remove_prefix(kPieceBytes)) {
          channel_.Send(Topic::kData, data.substr(0, kPieceBytes));
        }
      }
      pending += data;
    });
    channel_.Send(Topic::kData, pending);
    channel_.Send(Topic::kEnd);
  }

 private:
  Channel& channel_;
  const Topic opening_;
};

// Asks the daemon for everything. Cancelling needs no checkpoint: the daemon kills the process.
class ForwardingHost final : public CompilerHost {
 public:
  explicit ForwardingHost(Channel& channel) : channel_(channel) {}

  void Checkpoint(std::string_view stage) override {
    if (stage != stage_) channel_.Send(Topic::kStage, stage_ = stage);
  }
  std::optional<Bytes> ReadFile(const std::string& path) override {
    return AskForFile(Topic::kReadFile, path);
  }
  std::optional<Bytes> FindKernel(const KernelKey& key) override {
    return DecodePlain<std::optional<Bytes>>(Ask(Topic::kFindKernel, EncodePlain(key)).body);
  }
  void StoreKernel(const KernelKey& key, std::string_view value) override {
    channel_.Send(Topic::kStoreKernel, EncodePlain(std::pair(key, std::string(value))));
  }
  std::optional<EarlierWeights> FindWeights() override {
    EarlierWeights earlier{DecodePlain<PackingIndex>(Ask(Topic::kPackingIndex, {}).body)};
    if (!earlier.index.empty())
      earlier.file = AskForFile(Topic::kEarlierWeights, {}).value_or(Bytes());
    return earlier;
  }
  std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& kernel,
                                            const std::vector<Knob>& knobs) override {
    return DecodePlain<std::vector<TunedSchedule>>(
        Ask(Topic::kTunedSchedules, EncodePlain(std::pair(kernel, knobs))).body);
  }
  std::vector<int64_t> CodeBytes(const std::vector<LinkParts::Piece>& pieces) override {
    return DecodePlain<std::vector<int64_t>>(Ask(Topic::kCodeBytes, EncodePlain(pieces)).body);
  }
  FileSink& NewProbe() override {
    channel_.Send(Topic::kNewProbe);
    return probe_;
  }
  Bytes RunProbe(std::string_view inputs, const std::string& stage) override {
    return Bytes(Ask(Topic::kRunProbe, EncodePlain(std::pair(std::string(inputs), stage))).body);
  }

  Bytes Load(const v1::File& file) {
    if (file.sha256().empty()) return Bytes(file.content());
    return AskForFile(Topic::kLoad, file.sha256()).value_or(Bytes());
  }

 private:
  Note Ask(Topic topic, std::string_view body) {
    channel_.Send(topic, body);
    Note answer;
    channel_.Receive(answer);
    if (answer.topic == Topic::kError)
      throw Error(DecodePlain<std::vector<Diagnostic>>(answer.body));
    return answer;
  }

  std::optional<Bytes> AskForFile(Topic topic, std::string_view name) {
    const Note answer = Ask(topic, name);
    if (!answer.file) return DecodePlain<std::optional<Bytes>>(answer.body);
    return MapFile(answer.file, "an input", DecodePlain<uint64_t>(answer.body));
  }

  Channel& channel_;
  ForwardingSink probe_{channel_, Topic::kProbeFile};
  std::string stage_;
};

std::string AnswerForTrials(const TrialMaker& maker, const Note& question, FileSink& outputs) {
  switch (question.topic) {
    case Topic::kOutline:
      return EncodePlain(maker.outline());
    case Topic::kLowerTrial: {
      const auto [kernel, schedule] = DecodePlain<std::pair<size_t, Settings>>(question.body);
      return EncodePlain(maker.Lower(kernel, schedule));
    }
    case Topic::kPackageTrial: {
      const auto order = DecodePlain<TrialOrder>(question.body);
      for (const auto& [kernel, schedule] : order.schedules)
        maker.Package(kernel, schedule, order.name, outputs);
      return {};
    }
    case Topic::kPackageWhole: {
      const auto order = DecodePlain<TrialOrder>(question.body);
      return EncodePlain(maker.PackageWhole(order.schedules, order.name, outputs));
    }
    case Topic::kTrialPorts:
      return EncodePlain(maker.PortsOf(DecodePlain<std::optional<size_t>>(question.body)));
    default:
      Fail(code::kInternal, "the daemon sent a message that was not due");
  }
}

// Until the daemon hangs up.
void ServeTrials(Channel& channel, const Bytes& file, CompilerOptions options, CompilerHost& host,
                 FileSink& outputs) {
  options.outputs = {};
  DiscardingSink nowhere;
  Compilation c(options, host, nowhere);
  ImportedModel imported = ImportStage(file, {}, c);
  channel.Send(Topic::kResult);
  Note question;
  channel.Receive(question);
  const TrialMaker maker(SensorStage(QuantizeStage(std::move(imported), c), c).model, options);
  for (;; channel.Receive(question))
    channel.Send(Topic::kResult, AnswerForTrials(maker, question, outputs));
}

void DoCompileJob(Channel& channel) {
  Note note;
  channel.Receive(note);
  try {
    v1::CompileRequest job;
    job.ParseFromString(note.body);
    ForwardingHost host(channel);
    ForwardingSink outputs(channel, Topic::kOutput);
    const CompilerOptions options =
        CompilerOptionsOf(job.options(0), [&](const v1::File& file) { return host.Load(file); });
    const Bytes model = host.Load(job.model());
    if (note.topic == Topic::kImport) return ServeTrials(channel, model, options, host, outputs);
    channel.Send(Topic::kResult, EncodePlain(CompileModel(model, options, host, outputs)));
  } catch (const std::exception&) {
    channel.Send(Topic::kError, EncodePlain(wire::CurrentError().diagnostics()));
  }
}

}  // namespace

void RunChild(int64_t memory_bytes) {
  Channel channel(FileDescriptor(3));
  try {
    channel.Send(Topic::kReady, ConfineThisProcess(memory_bytes));
    DoCompileJob(channel);
  } catch (const Channel::Closed&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace ingot::sandbox
