#include "daemon/requests/sandbox/sandbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "codegen/loops/emitter.h"
#include "daemon/requests/caching_host.h"
#include "daemon/requests/sandbox/channel.h"
#include "daemon/requests/sandbox/child.h"
#include "daemon/requests/sandbox/confine.h"
#include "support/locations.h"
#include "support/log.h"
#include "support/plain_data.h"
#include "support/process.h"
#include "support/text.h"
#include "wire/convert.h"

namespace ingot {
namespace {

using sandbox::Topic;

// Room for the program itself, so that it starts under any budget.
constexpr int64_t kProgramDataBytes = 16 << 20;

// Starting a process slows a compile that runs beside it, so all but the last spare wait this long.
constexpr std::chrono::milliseconds kSmallCompileTime{30};

Diagnostic WhyChildEnded(const ProcessResult& ending, int64_t memory_bytes) {
  if (ending.exit_code == sandbox::kOutOfMemoryStatus) return OverMemoryBudget(memory_bytes);
  if (ending.signal == SIGXCPU) {
    return {.code = code::kOverLimit,
            .message = fmt::format("the compiler took more than {} s of processor time",
                                   sandbox::kMostCpuSeconds)};
  }
  return {.code = code::kInternal,
          .message = "the compiler's process " + ending.Describe(),
          .notes = ending.LogLines(),
          .hint = ending.signal == SIGKILL ? "the daemon's machine may have run out of memory"
                                           : "this is a bug in Ingot; please report it"};
}

}  // namespace

// Answers one compile's process, and believes nothing that it says about paths or order.
class Sandbox::Session::Attendant {
 public:
  Attendant(FileDescriptor socket, int64_t most_bytes, CachingHost& host)
      : channel_(std::move(socket), [this] { host_.Checkpoint(stage_); }),
        most_bytes_(most_bytes),
        host_(host) {}

  // Why the process is not confined, or nothing.
  std::string AwaitReady() {
    channel_.Receive(note_, most_bytes_);
    return note_.body;
  }

  std::string Ask(Topic topic, std::string_view body, FileSink& outputs) {
    outputs_ = &outputs;
    host_.Checkpoint(stage_);
    channel_.Send(topic, body);
    ServeUntil(Topic::kResult, nullptr);
    return std::move(note_.body);
  }

 private:
  [[noreturn]] static void FailOnProtocol() {
    Fail(code::kInternal, "the compiler's process sent a message that was not due");
  }

  // `file` takes the file that is being written, if there is one.
  void ServeUntil(Topic last, BlockWriter* file) {
    while (true) {
      host_.Checkpoint(stage_);
      channel_.Receive(note_, most_bytes_);
      if (note_.topic == last) return;
      switch (note_.topic) {
        case Topic::kError: {
          auto diagnostics = DecodePlain<std::vector<Diagnostic>>(note_.body);
          if (diagnostics.empty()) FailOnProtocol();
          throw Error(std::move(diagnostics));
        }
        case Topic::kStage:
          stage_ = Excerpt(note_.body, 200);
          break;
        case Topic::kStoreKernel: {
          const auto [key, value] = DecodePlain<std::pair<KernelKey, std::string>>(note_.body);
          host_.StoreKernel(key, value);
          break;
        }
        case Topic::kStoreAnswers:
          host_.StoreAnswers(DecodePlain<std::map<std::string, std::string>>(note_.body));
          break;
        case Topic::kNewProbe:
          if (file != nullptr) FailOnProtocol();
          probe_ = &host_.NewProbe();
          break;
        case Topic::kOutput:
        case Topic::kBlocksOutput:
        case Topic::kProbeFile:
          if (file != nullptr) FailOnProtocol();
          ReceiveFile();
          break;
        case Topic::kData:
        case Topic::kEndBlock:
        case Topic::kRepeatBlock:
        case Topic::kRecallBlocks:
          if (file == nullptr) FailOnProtocol();
          PassToFile(*file);
          break;
        default:
          AnswerOrRefuse();
      }
    }
  }

  void ReceiveFile() {
    FileSink* sink = note_.topic == Topic::kProbeFile ? probe_ : outputs_;
    const std::string name = note_.body;
    if (sink == nullptr || !IsPlainRelativePath(name)) FailOnProtocol();
    const auto produce = [&](BlockWriter& file) { ServeUntil(Topic::kEnd, &file); };
    if (note_.topic == Topic::kBlocksOutput) return sink->WriteBlocks(name, produce);
    sink->FileSink::WriteBlocks(name, produce);
  }

  void PassToFile(BlockWriter& file) {
    const std::string& body = note_.body;
    if (note_.topic == Topic::kData) return file.append(body);
    if (note_.topic == Topic::kRepeatBlock) return file.Repeat(body);
    if (note_.topic == Topic::kRecallBlocks) {
      return channel_.Send(Topic::kAnswer,
                           EncodePlain(file.Recall(DecodePlain<std::vector<std::string>>(body))));
    }
    const auto [key, note] = DecodePlain<std::pair<std::string, std::string>>(body);
    file.EndBlock(key, note);
  }

  // The compiler adds to a host's error where it arose, so that goes back to it.
  void AnswerOrRefuse() {
    FileDescriptor file;
    std::string answer;
    try {
      answer = Answer(file);
    } catch (const std::exception&) {
      return channel_.Send(Topic::kError, EncodePlain(wire::CurrentError().diagnostics()));
    }
    channel_.Send(Topic::kAnswer, answer, file);
  }

  std::string Answer(FileDescriptor& file) {
    const auto pass = [&](const std::optional<cache::Blob>& blob) {
      if (blob) file = blob->Reopen();
      if (file) return EncodePlain(blob->size());
      return EncodePlain(blob ? std::optional(blob->Load()) : std::nullopt);
    };
    const std::string& body = note_.body;
    switch (note_.topic) {
      case Topic::kLoad:
        return pass(host_.Loaded(Digest::FromHex(body).value_or(Digest())));
      case Topic::kReadFile:
        if (Path(body).is_absolute() ||
            std::ranges::count(Path(body).lexically_normal(), "..") > 0) {
          FailOnProtocol();
        }
        return pass(host_.OpenFile(body));
      case Topic::kFindKernel:
        return EncodePlain(host_.FindKernel(DecodePlain<KernelKey>(body)));
      case Topic::kFindAnswers:
        return EncodePlain(host_.FindAnswers(DecodePlain<std::vector<std::string>>(body)));
      case Topic::kTunedSchedules: {
        const auto [kernel, knobs] =
            DecodePlain<std::pair<KernelIdentity, std::vector<Knob>>>(body);
        return EncodePlain(host_.TunedSchedules(kernel, knobs));
      }
      case Topic::kCodeBytes:
        return EncodePlain(host_.CodeBytes(DecodePlain<std::vector<LinkParts::Piece>>(body)));
      case Topic::kRunProbe: {
        if (probe_ == nullptr) FailOnProtocol();
        const auto [inputs, stage] = DecodePlain<std::pair<std::string, std::string>>(body);
        return std::string(host_.RunProbe(inputs, stage_ = Excerpt(stage, 200)).view());
      }
      default:
        FailOnProtocol();
    }
  }

  sandbox::Channel channel_;
  const uint64_t most_bytes_;
  CachingHost& host_;
  FileSink* outputs_ = nullptr;
  FileSink* probe_ = nullptr;
  sandbox::Note note_;
  std::string stage_ = "starting";
};

struct Sandbox::Child {
  explicit Child(int64_t memory_bytes) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      FailOnFile("open", "a socket", errno);
    }
    socket = FileDescriptor(ends[0]);
    const FileDescriptor other(ends[1]);
    // By this name it is the daemon's own build, even after an upgrade has replaced the file.
    Command command{.argv = {"/proc/self/exe", sandbox::kChildFlag,
                             std::to_string(memory_bytes + kProgramDataBytes)},
                    .directory = "/",
                    .descriptor = other.get()};
    for (const char* name : {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
      if (const auto value = EnvironmentValue(name)) command.environment[name] = *value;
    }
    process = std::make_unique<Process>(command);
  }

  FileDescriptor socket;
  std::unique_ptr<Process> process;
};

Sandbox::Sandbox(int64_t memory_bytes, bool must_filter)
    : memory_bytes_(memory_bytes), must_filter_(must_filter), tender_([this] { Tend(); }) {}

Sandbox::~Sandbox() {
  const Lock lock(mutex_);
  is_stopping_ = true;
}

void Sandbox::Tend() {
  while (true) {
    std::vector<std::unique_ptr<Child>> used;
    {
      const Lock lock(mutex_);
      const auto is_urgent = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return is_stopping_ || !used_.empty() || (wanted_ > 0 && spares_.empty());
      };
      lock.Await([&]()
                     ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_urgent() || wanted_ > 0; });
      lock.Await(is_urgent, kSmallCompileTime);
      if (is_stopping_) return;
      used.swap(used_);
      if (!used.empty()) continue;
      --wanted_;
    }
    try {
      auto child = std::make_unique<Child>(memory_bytes_);
      const Lock lock(mutex_);
      spares_.push_back(std::move(child));
      wanted_ = std::min(wanted_, kSpares - std::ssize(spares_));
    } catch (const std::exception& error) {
      Log(Severity::kWarning, "{}", error.what());
    }
  }
}

std::unique_ptr<Sandbox::Child> Sandbox::Take() {
  std::unique_ptr<Child> child;
  {
    const Lock lock(mutex_);
    if (!spares_.empty()) {
      child = std::move(spares_.front());
      spares_.pop_front();
    }
    wanted_ = kSpares - std::ssize(spares_);
  }
  if (child && !child->process->AwaitEnd(Deadline::clock::now())) return child;
  return std::make_unique<Child>(memory_bytes_);
}

void Sandbox::NoteUnfiltered(const std::string& cause) {
  const std::string problem = "the daemon's machine lets it filter no system calls: " + cause;
  if (must_filter_) {
    throw Error({.code = code::kUnavailable,
                 .message = problem,
                 .hint = "its operator must allow seccomp, or pass ingotd --allow-insecure"});
  }
  if (!has_warned_.exchange(true)) Log(Severity::kWarning, "{}", problem);
}

Sandbox::Session::Session(Sandbox& sandbox, CachingHost& host)
    : sandbox_(sandbox),
      host_(host),
      child_(sandbox.Take()),
      attendant_(std::make_unique<Attendant>(std::move(child_->socket),
                                             sandbox.memory_bytes_ + kProgramDataBytes, host)) {
  Process& process = *child_->process;
  host.turn().Watch({[&] { return UsedMemory(process.pid()); }, [&] { process.Kill(); }});
}

Sandbox::Session::~Session() {
  host_.turn().Watch({});
  child_->process->Kill();
  const Lock lock(sandbox_.mutex_);
  sandbox_.used_.push_back(std::move(child_));
}

std::string Sandbox::Session::Ask(Topic topic, std::string_view body, FileSink& sink) try {
  if (!std::exchange(is_ready_, true)) {
    if (const std::string cause = attendant_->AwaitReady(); !cause.empty())
      sandbox_.NoteUnfiltered(cause);
  }
  return attendant_->Ask(topic, body, sink);
} catch (const sandbox::Channel::Closed&) {
  host_.turn().Check();  // The scheduler knows why, if it ended the process.
  const ProcessResult ending = child_->process->Finish(DeadlineAfter(std::chrono::seconds(1)));
  throw Error(WhyChildEnded(ending, sandbox_.memory_bytes_));
}

std::string Sandbox::Session::Start(Topic topic, const v1::File& model,
                                    const v1::CompileOptions& options, FileSink& sink) {
  v1::CompileRequest job;
  *job.mutable_model() = model;
  *job.add_options() = options;
  return Ask(topic, job.SerializeAsString(), sink);
}

CompilerResult Sandbox::Compile(const v1::File& model, const v1::CompileOptions& options,
                                CachingHost& host, FileSink& sink) {
  return DecodePlain<CompilerResult>(
      Session(*this, host).Start(Topic::kCompile, model, options, sink));
}

}  // namespace ingot
