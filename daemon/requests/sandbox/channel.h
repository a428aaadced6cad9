#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "support/files.h"

// What the daemon and a compile's process say to each other. Both are the same program, so bodies
// are plain data (support/plain_data.h) with no version.
namespace ingot::sandbox {

enum class Topic : uint64_t {
  // From the daemon.
  kCompile,  // A v1::CompileRequest with one set of options. The process ends with its result.
  kImport,   // Likewise, but it only imports the model, and waits for kOutline and then the rest.
  kOutline,  // These are TrialMaker's methods, and each has a result.
  kLowerTrial,
  kPackageTrial,
  kPackageWhole,
  kTrialPorts,
  kAnswer,  // To the last question. A file's is whether it exists, and its bytes or descriptor.
  // From either: diagnostics, in place of an answer or of the result.
  kError,
  // From the process, with no answer.
  kReady,  // Why it is not confined, or nothing.
  kStage,
  kStoreKernel,
  kStoreAnswers,
  kOutput,        // A file's name. Then come kData, and kEnd.
  kProbeFile,     // Likewise.
  kBlocksOutput,  // Likewise, with BlockWriter's calls among them.
  kData,
  kEndBlock,
  kRepeatBlock,
  kEnd,
  kNewProbe,
  kResult,
  // Its questions, as in CompilerHost.
  kLoad,
  kReadFile,
  kFindKernel,
  kFindAnswers,
  kRecallBlocks,
  kTunedSchedules,
  kCodeBytes,
  kRunProbe,
};

// For kPackageTrial, which has one kernel, and kPackageWhole.
struct TrialOrder {
  std::string name;
  std::map<size_t, std::map<std::string, int64_t>> schedules;
};

struct Note {
  Topic topic = Topic::kEnd;
  std::string body;
  FileDescriptor file;
};

// One end of a Unix socket.
class Channel {
 public:
  // Thrown once the other end has closed.
  struct Closed {};

  // `idle` is called many times a second during a wait, and throws to give up.
  explicit Channel(FileDescriptor socket, std::function<void()> idle = {})
      : socket_(std::move(socket)), idle_(std::move(idle)) {}

  void Send(Topic topic, std::string_view body = {}, const FileDescriptor& file = {});
  // Reuses the memory of `note`. Throws `internal` for a body above `limit`.
  void Receive(Note& note, uint64_t limit = UINT64_MAX);

 private:
  // Moves all of `data`, and a descriptor with its first byte.
  void SendAll(std::string_view data, const FileDescriptor& file);
  void ReceiveAll(char* data, size_t size, FileDescriptor& file);
  // After a call that moved nothing.
  void AwaitRoom(ssize_t result, short events);

  FileDescriptor socket_;
  std::function<void()> idle_;
};

}  // namespace ingot::sandbox
