#include "daemon/requests/sandbox/sandbox.h"

#include <absl/cleanup/cleanup.h>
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

// Answers one compile's process, and believes nothing that it says about paths or order.
class ChildAttendant {
 public:
  ChildAttendant(FileDescriptor socket, int64_t most_bytes, CachingHost& host, FileSink& outputs)
      : channel_(std::move(socket), [this] { host_.Checkpoint(stage_); }),
        most_bytes_(most_bytes),
        host_(host),
        outputs_(outputs) {}

  // Why the process is not confined, or nothing.
  std::string AwaitReady() {
    channel_.Receive(note_, most_bytes_);
    return note_.body;
  }

  CompilerResult Run(const v1::CompileRequest& job) {
    channel_.Send(Topic::kJob, job.SerializeAsString());
    ServeUntil(Topic::kResult, nullptr);
    return DecodePlain<CompilerResult>(note_.body);
  }

 private:
  [[noreturn]] static void FailOnProtocol() {
    Fail(code::kInternal, "the compiler's process sent a message that was not due");
  }

  // `append` takes the file that is being written, if there is one.
  void ServeUntil(Topic last, const Append* append) {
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
        case Topic::kNewProbe:
          if (append != nullptr) FailOnProtocol();
          probe_ = &host_.NewProbe();
          break;
        case Topic::kOutput:
        case Topic::kProbeFile: {
          FileSink* sink = note_.topic == Topic::kOutput ? &outputs_ : probe_;
          const std::string name = note_.body;
          if (append != nullptr || sink == nullptr || !IsPlainRelativePath(name)) FailOnProtocol();
          sink->Write(name, [&](const Append& inner) { ServeUntil(Topic::kEnd, &inner); });
          break;
        }
        case Topic::kData:
          if (append == nullptr) FailOnProtocol();
          (*append)(note_.body);
          break;
        default:
          AnswerOrRefuse();
      }
    }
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
      case Topic::kPackingIndex:
        return EncodePlain(host_.FindPacking());
      case Topic::kEarlierWeights:
        return pass(host_.OpenEarlierWeights());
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
  FileSink& outputs_;
  FileSink* probe_ = nullptr;
  sandbox::Note note_;
  std::string stage_ = "starting";
};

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

Sandbox::Sandbox(int64_t memory_bytes) : memory_bytes_(memory_bytes) { Replenish(); }

Sandbox::~Sandbox() = default;

void Sandbox::Replenish() try {
  const Lock lock(mutex_);
  if (!spare_) spare_ = std::make_unique<Child>(memory_bytes_);
} catch (const std::exception& error) {
  Log(Severity::kWarning, "{}", error.what());
}

std::unique_ptr<Sandbox::Child> Sandbox::Take() {
  if (const Lock lock(mutex_); spare_) {
    std::unique_ptr<Child> child = std::move(spare_);
    if (!child->process->AwaitEnd(Deadline::clock::now())) return child;
  }
  return std::make_unique<Child>(memory_bytes_);
}

CompilerResult Sandbox::Compile(const v1::File& model, const v1::CompileOptions& options,
                                CachingHost& host, FileSink& sink) {
  const absl::Cleanup replenish = [this] { Replenish(); };
  const std::unique_ptr<Child> child = Take();
  Process& process = *child->process;
  host.turn().Watch({[&] { return UsedMemory(process.pid()); }, [&] { process.Kill(); }});
  const absl::Cleanup forget = [&] { host.turn().Watch({}); };

  v1::CompileRequest job;
  *job.mutable_model() = model;
  *job.add_options() = options;
  try {
    ChildAttendant attendant(std::move(child->socket), memory_bytes_ + kProgramDataBytes, host,
                             sink);
    const std::string unconfined = attendant.AwaitReady();
    if (!unconfined.empty() && !has_warned_.exchange(true)) {
      Log(Severity::kWarning,
          "compiles have processes and limits of their own, but no filter on system calls: {}",
          unconfined);
    }
    return attendant.Run(job);
  } catch (const sandbox::Channel::Closed&) {
    throw Error(
        WhyChildEnded(process.Finish(DeadlineAfter(std::chrono::seconds(1))), memory_bytes_));
  }
}

}  // namespace ingot
