#include "client/cli/private_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include <sys/resource.h>
#include <sys/socket.h>
#include "support/locations.h"
#include "support/text.h"
#include "wire/socket.h"

namespace ingot::cli {
namespace {

// Far above what opening even a large cache takes on a loaded machine.
constexpr int kStartWaitMs = 120'000;
constexpr std::string_view kReadyPrefix = "listening on unix:";

struct PipeEnds {
  FileDescriptor read;
  FileDescriptor write;
};

PipeEnds OpenPipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) FailOnFile("open", "a pipe", errno);
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

std::string ReadUntilClosed(const FileDescriptor& pipe) {
  std::string text;
  pollfd event = {.fd = pipe.get(), .events = POLLIN};
  while (true) {
    const int ready = poll(&event, 1, kStartWaitMs);
    if (ready < 0 && errno == EINTR) continue;
    char buffer[4096];
    const ssize_t count = ready > 0 ? read(pipe.get(), buffer, sizeof buffer) : 0;
    if (count <= 0) return text;
    text.append(buffer, count);
  }
}

struct StartedDaemon {
  pid_t pid;
  Path cache_dir;
};

// Returns once the daemon listens. If it does not, throws what it said.
StartedDaemon StartDaemon(std::vector<std::string> arguments, const FileDescriptor& input) {
  PipeEnds output = OpenPipe();
  // In the root folder it keeps no disk busy.
  const pid_t pid = SpawnDetached(std::move(arguments), input, output.write, "/");
  output.write = {};
  const std::string text = ReadUntilClosed(output.read);
  if (const size_t ready = text.find(kReadyPrefix); ready != std::string::npos) {
    const Path socket = text.substr(ready + kReadyPrefix.size());
    return {pid, socket.parent_path().parent_path()};
  }
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  Diagnostic problem{.code = code::kUnavailable, .message = "ingotd did not start"};
  for (const std::string_view line : SplitLines(text)) problem.notes.emplace_back(line);
  throw Error(std::move(problem));
}

// The daemon has the hard limits of the client that started it, and cannot raise those.
bool HasLowerLimitsThanOurs(const FileDescriptor& socket) {
  ucred daemon = {};
  socklen_t size = sizeof daemon;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &daemon, &size);
  for (const auto resource : {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA}) {
    rlimit ours = {};
    rlimit its = {};
    getrlimit(resource, &ours);
    if (prlimit(daemon.pid, resource, nullptr, &its) == 0 && its.rlim_max < ours.rlim_max)
      return true;
  }
  return false;
}

// Whether the running daemon is `program` and as free as this client, or else one that the user
// started, which is theirs to keep.
bool IsAcceptableBuild(const RunFolder& run, const Path& program, const FileDescriptor& socket) {
  try {
    return ReadFile(run.build_stamp()) == FileIdentity(program) && !HasLowerLimitsThanOurs(socket);
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

pid_t SpawnDetached(std::vector<std::string> arguments, const FileDescriptor& input,
                    const FileDescriptor& output, const char* folder) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&files, folder);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &files, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) FailOnFile("start", arguments[0], error);
  return pid;
}

PrivateDaemon::PrivateDaemon(bool temporary, Warn warn, StopIfIdle stop_if_idle)
    : temporary_(temporary),
      warn_(std::move(warn)),
      stop_if_idle_(std::move(stop_if_idle)),
      program_(ExecutablePath().parent_path() / "ingotd"),
      cache_dir_(NamedCacheDir() ? NamedCacheDir() : UserCacheDir()) {}

PrivateDaemon::~PrivateDaemon() { EndTemporary(); }

FileDescriptor PrivateDaemon::Connect() {
  if (access(program_.c_str(), X_OK) != 0) {
    if (FileDescriptor socket = ConnectIfRunning()) return socket;
    throw Error(Diagnostic{
        .code = code::kUnavailable,
        .message = fmt::format("no server is named, and there is no '{}'", program_.string()),
        .hint = "set INGOT_SERVER or --server to your team's daemon, or install ingotd"});
  }
  if (!temporary_) {
    try {
      return ConnectShared();
    } catch (const Error& error) {
      Diagnostic warning = error.diagnostic();
      warning.severity = Severity::kWarning;
      warning.message = "going on with a temporary cache: " + warning.message;
      warn_(warning);
      temporary_ = true;
    }
  }
  return ConnectTemporary();
}

FileDescriptor PrivateDaemon::ConnectShared() {
  if (!cache_dir_) Fail(code::kUnavailable, "neither INGOT_CACHE_DIR nor HOME is set");
  const RunFolder run(*cache_dir_);
  FileDescriptor socket = wire::ConnectUnix(run.SocketAlias());
  if (socket && IsAcceptableBuild(run, program_, socket)) return socket;

  // Of clients that start at once, one starts the daemon, and the others then find it.
  const FileDescriptor lock = LockFile(run.start_lock(), kStartWaitMs);
  socket = wire::ConnectUnix(run.SocketAlias());
  if (socket && IsAcceptableBuild(run, program_, socket)) return socket;
  if (socket && !stop_if_idle_(std::move(socket))) {
    Fail(code::kUnavailable, "a daemon with lower limits or of another build is busy in '{}'",
         cache_dir_->string());
  }

  std::vector<std::string> arguments = CommonArguments();
  arguments.insert(arguments.end(), {"--cache-dir", *cache_dir_});
  StartDaemon(std::move(arguments), OpenForReading("/dev/null"));
  socket = wire::ConnectUnix(run.SocketAlias());
  if (!socket) Fail(code::kUnavailable, "ingotd ended as soon as it had started");
  return socket;
}

FileDescriptor PrivateDaemon::ConnectTemporary() {
  EndTemporary();
  PipeEnds input = OpenPipe();
  std::vector<std::string> arguments = CommonArguments();
  arguments.emplace_back("--once");
  const StartedDaemon daemon = StartDaemon(std::move(arguments), input.read);
  temporary_pid_ = daemon.pid;
  lifeline_ = std::move(input.write);
  FileDescriptor socket = wire::ConnectUnix(RunFolder(daemon.cache_dir).SocketAlias());
  if (!socket) Fail(code::kUnavailable, "ingotd ended as soon as it had started");
  return socket;
}

void PrivateDaemon::EndTemporary() {
  lifeline_ = {};
  // It removes its folder, which a sandbox that ends with us would not wait for.
  if (temporary_pid_ != 0) waitpid(std::exchange(temporary_pid_, 0), nullptr, 0);
}

std::vector<std::string> PrivateDaemon::CommonArguments() const {
  std::vector<std::string> arguments = {program_, "--private"};
  if (const auto data = NamedCacheDir() ? DataDirOfCache(*NamedCacheDir()) : UserDataDir()) {
    arguments.insert(arguments.end(), {"--data-dir", *data});
  }
  if (const auto folder = UserConfigDir();
      folder && !FileIdentity(*folder / "ingotd.toml").empty()) {
    arguments.insert(arguments.end(), {"--config", *folder / "ingotd.toml"});
  }
  return arguments;
}

FileDescriptor PrivateDaemon::ConnectIfRunning() const {
  if (!cache_dir_ || access(RunFolder::PathIn(*cache_dir_).c_str(), X_OK) != 0) return {};
  return wire::ConnectUnix(RunFolder(*cache_dir_).SocketAlias());
}

void PrivateDaemon::AwaitExit() const {
  LockFile(RunFolder(*cache_dir_).daemon_lock(), kStartWaitMs);
}

std::string PrivateDaemon::LogHint() const {
  if (temporary_) return "";
  return fmt::format("its log is '{}'", RunFolder(*cache_dir_).log().string());
}

}  // namespace ingot::cli
