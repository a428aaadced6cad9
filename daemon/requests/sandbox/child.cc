#include "daemon/requests/sandbox/child.h"

#include <unistd.h>

#include "daemon/requests/options.h"
#include "daemon/requests/sandbox/channel.h"
#include "daemon/requests/sandbox/confine.h"
#include "driver/stages.h"
#include "driver/trials.h"
#include "support/pieces.h"
#include "support/plain_data.h"
#include "wire/convert.h"

namespace ingot::sandbox {
namespace {

Note AskDaemon(Channel& channel, Topic topic, std::string_view body) {
  channel.Send(topic, body);
  Note answer;
  channel.Receive(answer);
  if (answer.topic == Topic::kError) throw Error(DecodePlain<std::vector<Diagnostic>>(answer.body));
  return answer;
}

// Sends one file, in messages that are neither small nor large.
class ForwardingWriter final : public BlockWriter {
 public:
  explicit ForwardingWriter(Channel& channel)
      : BlockWriter([this](std::string_view data) { Add(data); }), channel_(channel) {}

  bool keeps_blocks() const override { return true; }
  void EndBlock(const std::string& key, const std::string& note) override {
    Send(Topic::kEndBlock, EncodePlain(std::pair(key, note)));
  }
  std::vector<std::string> Recall(const std::vector<std::string>& keys) override {
    return DecodePlain<std::vector<std::string>>(
        AskDaemon(channel_, Topic::kRecallBlocks, EncodePlain(keys)).body);
  }
  void Repeat(const std::string& key) override { Send(Topic::kRepeatBlock, key); }

  // After all that was appended.
  void Send(Topic topic, std::string_view body = {}) {
    Flush();
    channel_.Send(topic, body);
  }

 private:
  void Add(std::string_view data) {
    if (pending_.size() + data.size() >= kMostPieceBytes) Flush();
    for (; data.size() >= kMostPieceBytes; data.remove_prefix(kMostPieceBytes))
      channel_.Send(Topic::kData, data.substr(0, kMostPieceBytes));
    pending_ += data;
  }
  void Flush() {
    if (!pending_.empty()) channel_.Send(Topic::kData, pending_);
    pending_.clear();
  }

  Channel& channel_;
  std::string pending_;
};

class ForwardingSink final : public FileSink {
 public:
  ForwardingSink(Channel& channel, Topic opening) : channel_(channel), opening_(opening) {}

  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override {
    Forward(opening_, name, [&](BlockWriter& writer) { produce(writer.append); });
  }
  void WriteBlocks(const std::string& name,
                   const std::function<void(BlockWriter&)>& produce) override {
    if (opening_ != Topic::kOutput) return FileSink::WriteBlocks(name, produce);
    Forward(Topic::kBlocksOutput, name, produce);
  }

 private:
  void Forward(Topic opening, const std::string& name,
               const std::function<void(BlockWriter&)>& produce) {
    channel_.Send(opening, name);
    ForwardingWriter writer(channel_);
    produce(writer);
    writer.Send(Topic::kEnd);
  }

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
  std::vector<std::string> FindAnswers(const std::vector<std::string>& ids) override {
    return DecodePlain<std::vector<std::string>>(Ask(Topic::kFindAnswers, EncodePlain(ids)).body);
  }
  void StoreAnswers(const std::map<std::string, std::string>& by_id) override {
    channel_.Send(Topic::kStoreAnswers, EncodePlain(by_id));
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
  Note Ask(Topic topic, std::string_view body) { return AskDaemon(channel_, topic, body); }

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
