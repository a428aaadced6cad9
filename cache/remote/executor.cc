#include "cache/remote/executor.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <utility>

#include "cache/remote/remote_client.h"
#include "support/diagnostic.h"
#include "support/log.h"

namespace ingot::cache {
namespace {

constexpr auto kExecutorRest = std::chrono::seconds(30);
constexpr int64_t kMostOutputBytes = int64_t{1} << 30;  // They pass through memory.
constexpr const char* kActionKindNames[] = {"kernel", "model", "calibration", "backend", "trial"};

// Adds the Directory of `files`, and all that it names, to `contents`.
reapi::Digest AddDirectory(const std::map<std::string, Blob>& files,
                           std::deque<Content>& contents) {
  reapi::Directory directory;
  std::map<std::string, std::map<std::string, Blob>> folders;
  for (const auto& [path, blob] : files) {
    if (const size_t slash = path.find('/'); slash != std::string::npos) {
      folders[path.substr(0, slash)][path.substr(slash + 1)] = blob;
      continue;
    }
    reapi::Directory::Node& node = *directory.add_files();
    node.set_name(path);
    node.set_is_executable(true);
    *node.mutable_digest() = contents.emplace_back(blob).digest;
  }
  for (const auto& [name, inner] : folders) {
    reapi::Directory::Node& node = *directory.add_directories();
    node.set_name(name);
    *node.mutable_digest() = AddDirectory(inner, contents);
  }
  return contents.emplace_back(directory.SerializeAsString()).digest;
}

// All that the server needs to run `action`; the Action itself is last.
std::deque<Content> DescribeAction(const RemoteAction& action, const ExecutorSettings& settings) {
  const auto add = [](auto& list, const std::string& name, const std::string& value) {
    reapi::Property& property = *list.Add();
    property.set_name(name);
    property.set_value(value);
  };
  reapi::Command command;
  for (const char* word : {"/bin/sh", "-ec", action.script.c_str()}) command.add_arguments(word);
  add(*command.mutable_environment_variables(), "LC_ALL", "C");
  add(*command.mutable_environment_variables(), "PATH", "/usr/local/bin:/usr/bin:/bin");
  for (const auto& [name, value] : settings.platform) {
    add(*command.mutable_platform()->mutable_properties(), name, value);
  }
  for (const std::string& path : std::set(action.outputs.begin(), action.outputs.end())) {
    command.add_output_paths(path);
  }

  std::deque<Content> contents;
  reapi::Action message;
  *message.mutable_input_root_digest() = AddDirectory(action.inputs, contents);
  *message.mutable_command_digest() = contents.emplace_back(command.SerializeAsString()).digest;
  if (command.has_platform()) *message.mutable_platform() = command.platform();
  message.mutable_timeout()->set_seconds(action.timeout.count());
  // Results go to the daemon's own cache, which no other user of the server can write to.
  message.set_do_not_cache(true);
  contents.emplace_back(message.SerializeAsString());
  return contents;
}

}  // namespace

Executor::Executor(ExecutorSettings settings)
    : settings_(std::move(settings)),
      client_(settings_.server.address.empty()
                  ? nullptr
                  : std::make_unique<RemoteClient>(settings_.server, settings_.instance,
                                                   std::chrono::seconds(settings_.wait_seconds))) {}

Executor::~Executor() = default;

int Executor::JobsFor(RemoteAction::Kind kind) const {
  if (!client_ || (kind != RemoteAction::kKernel && !settings_.trusted)) return 0;
  const Lock lock(mutex_);
  const auto rest = rests_.find(kind);
  return rest != rests_.end() && rest->second > std::chrono::steady_clock::now() ? 0
                                                                                 : settings_.jobs;
}

Executor::Counts Executor::counts() const {
  const Lock lock(mutex_);
  return counts_;
}

std::optional<Executor::Files> Executor::Run(const RemoteAction& action,
                                             const std::function<void()>& checkpoint) {
  if (JobsFor(action.kind) == 0) return std::nullopt;
  const char* kind = kActionKindNames[action.kind];
  bool in_checkpoint = false;
  try {
    Files files = Execute(action, [&] {
      in_checkpoint = true;
      checkpoint();
      in_checkpoint = false;
    });
    const Lock lock(mutex_);
    ++counts_[{kind, "done"}];
    return files;
  } catch (const Error& error) {
    if (in_checkpoint) throw;
    const auto now = std::chrono::steady_clock::now();
    const Lock lock(mutex_);
    ++counts_[{kind, "failed"}];
    if (std::exchange(rests_[action.kind], now + kExecutorRest) < now) {
      Log(Severity::kWarning, "running {} actions without the executor for now: {}", kind,
          error.what());
    }
    return std::nullopt;
  }
}

Executor::Files Executor::Execute(const RemoteAction& action,
                                  const std::function<void()>& checkpoint) {
  using Clock = std::chrono::steady_clock;
  const std::deque<Content> contents = DescribeAction(action, settings_);
  std::vector<const Content*> blobs(contents.size());
  std::ranges::transform(contents, blobs.begin(), [](const Content& one) { return &one; });
  client_->Upload(blobs);

  // The server queues an action again if its worker is lost.
  const std::chrono::seconds wait(settings_.wait_seconds);
  Clock::time_point since = Clock::now();
  bool had_worker = false;
  const reapi::ActionResult result = client_->Execute(contents.back(), [&](bool has_worker) {
    checkpoint();
    if (std::exchange(had_worker, has_worker) != has_worker) since = Clock::now();
    if (Clock::now() - since < (has_worker ? action.timeout + wait : wait)) return;
    Fail(code::kUnavailable, "no worker {} the action in time", has_worker ? "finished" : "took");
  });
  if (result.exit_code() != 0) {
    Fail(code::kToolFailed,
         "an action exited with status {}; do its workers have this machine's tools?",
         result.exit_code());
  }

  int64_t room = kMostOutputBytes;
  const auto fetch = [&](const reapi::Digest& digest) {
    if (digest.size_bytes() < 0 || digest.size_bytes() > room) {
      Fail(code::kOverLimit, "an action's outputs are too large");
    }
    room -= digest.size_bytes();
    std::string data;
    client_->Download(digest, [&](std::string_view piece) { data += piece; });
    if (Digest::Of(data).Hex() != digest.hash())
      Fail(code::kUnavailable, "an output is lost or damaged");
    return data;
  };
  Files files;
  for (const std::string& path : action.outputs) {
    const auto file = std::ranges::find(result.output_files(), path, &reapi::OutputFile::path);
    if (file != result.output_files().end()) {
      files[path] = Bytes(fetch(file->digest()));
      continue;
    }
    const auto folder =
        std::ranges::find(result.output_directories(), path, &reapi::OutputDirectory::path);
    reapi::Tree tree;
    if (folder == result.output_directories().end() ||
        !tree.ParseFromString(fetch(folder->tree_digest())) || !tree.root().directories().empty()) {
      Fail(code::kToolFailed, "an action did not leave '{}'", path);
    }
    for (const reapi::Directory::Node& node : tree.root().files()) {
      if (!IsPlainRelativePath(node.name())) Fail(code::kToolFailed, "an output has a bad name");
      files[path + "/" + node.name()] = Bytes(fetch(node.digest()));
    }
  }
  return files;
}

}  // namespace ingot::cache
