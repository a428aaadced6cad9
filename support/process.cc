#include "support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "support/diagnostic.h"
#include "support/files.h"
#include "support/mutex.h"
#include "support/text.h"

namespace ingot {
namespace {

using namespace std::chrono_literals;

// Above every descriptor that a child is given, so that placing one cannot overwrite another.
constexpr int kFirstSpareDescriptor = 5;
constexpr size_t kLogBytes = 1 << 20;

class ChildPipe {
 public:
  ChildPipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      Fail(code::kIoError, "cannot make a pipe: {}", std::generic_category().message(errno));
    }
    for (int& end : ends_) {
      if (end >= kFirstSpareDescriptor) continue;
      close(std::exchange(end, fcntl(end, F_DUPFD_CLOEXEC, kFirstSpareDescriptor)));
    }
  }
  ChildPipe(const ChildPipe&) = delete;
  ChildPipe& operator=(const ChildPipe&) = delete;
  ~ChildPipe() {
    for (const int end : ends_) {
      if (end >= 0) close(end);
    }
  }

  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }
  int TakeReadEnd() { return std::exchange(ends_[0], -1); }
  int TakeWriteEnd() { return std::exchange(ends_[1], -1); }

 private:
  std::array<int, 2> ends_{-1, -1};
};

std::string SearchPath() {
  const char* path = std::getenv("PATH");
  return path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin";
}

std::vector<std::string> ChildEnvironment(const Command& command) {
  std::map<std::string, std::string> values = command.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const char* equals = std::strchr(*entry, '=');
    if (equals == nullptr) continue;
    const std::string name(*entry, equals - *entry);
    if (name == "TMPDIR") values.emplace(name, SystemTempFolder());
    if (command.inherit_environment) values.emplace(name, equals + 1);
  }
  values.emplace("PATH", SearchPath());
  if (!command.inherit_environment) values.emplace("LC_ALL", "C");
  std::vector<std::string> entries;
  for (const auto& [name, value] : values) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// All that the child needs, made beforehand: until exec it shares our memory and cannot allocate.
struct Launch {
  const char* program;
  char* const* argv;
  char* const* environment;
  const char* directory;
  rlim_t memory_limit;
  std::array<int, kFirstSpareDescriptor> descriptors;  // What becomes 0, 1, ...; -1 for nothing.
  pid_t parent;
  volatile int error = 0;
};

[[noreturn, gnu::noinline, gnu::no_sanitize_address]] void BecomeChild(Launch& launch) {
  struct sigaction standard = {};
  standard.sa_handler = SIG_DFL;
  for (int number = 1; number < NSIG; ++number) sigaction(number, &standard, nullptr);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launch.parent) _exit(127);

  for (int fd = 0; fd < kFirstSpareDescriptor; ++fd) {
    close(fd);
    if (launch.descriptors[fd] >= 0) {
      dup2(launch.descriptors[fd], fd);
    } else if (fd == STDIN_FILENO) {
      open("/dev/null", O_RDONLY);
    }
  }
  closefrom(kFirstSpareDescriptor);

  const rlimit no_core{0, 0};
  const rlimit memory{launch.memory_limit, launch.memory_limit};
  setrlimit(RLIMIT_CORE, &no_core);
  if (launch.memory_limit != 0) setrlimit(RLIMIT_AS, &memory);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (launch.directory[0] == '\0' || chdir(launch.directory) == 0) {
    execve(launch.program, launch.argv, launch.environment);
  }
  launch.error = errno;
  _exit(127);
}

// vfork, because fork copies the page tables of a large daemon and runs its libraries' handlers.
[[gnu::noinline]] pid_t SpawnChild(Launch& launch) {
  // NOLINTBEGIN(bugprone-unsafe-functions,clang-analyzer-*fork): posix_spawn sets no limits.
  const pid_t pid = vfork();
  if (pid == 0) BecomeChild(launch);
  // NOLINTEND(bugprone-unsafe-functions,clang-analyzer-*fork)
  if (pid < 0) launch.error = errno;
  return pid;
}

}  // namespace

// The kernel ties a child's death signal to the thread that made it. So each child is made by a
// keeper thread that lives as long as it does, and meanwhile collects its log.
struct Process::State {
  std::optional<DescriptorStream> stream;
  std::thread keeper;
  std::future<ProcessResult> result;
  std::optional<ProcessResult> finished;

  absl::Mutex mutex;
  pid_t pid = -1;                              // Set before the constructor returns.
  bool reaped ABSL_GUARDED_BY(mutex) = false;  // Then the number may be another process's.

  void Kill() {
    const Lock lock(mutex);
    if (!reaped) kill(-pid, SIGKILL);
  }

  bool HasEnded(int flags) const {
    siginfo_t info{};
    return waitid(P_PID, pid, &info, WEXITED | WNOWAIT | flags) != 0 || info.si_pid != 0;
  }

  std::string CollectLog(Stream& source) const {
    std::string log;
    // A grandchild may hold the pipe open, so the child's end is looked for too.
    for (bool ended = false; !ended;) {
      ended = HasEnded(WNOHANG);
      const auto text = source.Read(kLogBytes, DeadlineAfter(ended ? 1ms : 100ms));
      if (!text) break;
      log += *text;
      if (log.size() > kLogBytes) log.erase(kLogBytes / 2, log.size() - kLogBytes);
    }
    return log;
  }

  ProcessResult Keep(Stream& log) {
    ProcessResult ending{.log = CollectLog(log)};
    HasEnded(0);
    const Lock lock(mutex);
    kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    reaped = true;
    if (WIFSIGNALED(status)) ending.signal = WTERMSIG(status);
    if (WIFEXITED(status)) ending.exit_code = WEXITSTATUS(status);
    return ending;
  }
};

Process::Process(const Command& command) : state_(std::make_unique<State>()) {
  const auto program = FindProgram(command.argv.at(0));
  if (!program) Fail(code::kToolFailed, "cannot find the program '{}'", Printable(command.argv[0]));
  const std::vector<std::string> environment = ChildEnvironment(command);
  const std::vector<char*> argv = NullTerminated(command.argv);
  const std::vector<char*> envp = NullTerminated(environment);
  ChildPipe input;
  ChildPipe output;
  ChildPipe log;
  const FileDescriptor extra(fcntl(command.descriptor, F_DUPFD_CLOEXEC, kFirstSpareDescriptor));
  Launch launch{
      .program = program->c_str(),
      .argv = argv.data(),
      .environment = envp.data(),
      .directory = command.directory.c_str(),
      .memory_limit = static_cast<rlim_t>(command.memory_limit),
      .descriptors = {input.read_end(), output.write_end(), log.write_end(), extra.get(), -1},
      .parent = getpid(),
  };
  if (command.side_channel) {
    launch.descriptors = {-1, log.write_end(), log.write_end(), input.read_end(),
                          output.write_end()};
  }

  std::promise<void> started;
  std::future<void> start = started.get_future();
  std::packaged_task<ProcessResult()> keep([&launch, started = std::move(started),
                                            state = state_.get(),
                                            log_fd = log.TakeReadEnd()]() mutable {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    DescriptorStream log_stream(log_fd, log_fd);
    state->pid = SpawnChild(launch);
    started.set_value();
    return state->pid > 0 ? state->Keep(log_stream) : ProcessResult{};
  });
  state_->result = keep.get_future();
  state_->keeper = std::thread(std::move(keep));
  start.wait();
  if (const int error = launch.error; error != 0) {
    state_->keeper.join();
    Fail(code::kToolFailed, "cannot start '{}': {}", Printable(command.argv[0]),
         std::generic_category().message(error));
  }
  state_->stream.emplace(output.TakeReadEnd(), input.TakeWriteEnd());
}

Process::~Process() {
  state_->Kill();
  state_->keeper.join();
}

std::optional<std::string> Process::Read(size_t limit, Deadline deadline) {
  return state_->stream->Read(limit, deadline);
}

bool Process::Write(std::string_view data, Deadline deadline) {
  return state_->stream->Write(data, deadline);
}

void Process::CloseInput() { state_->stream->CloseWriting(); }

int Process::pid() const { return state_->pid; }

void Process::Kill() { state_->Kill(); }

bool Process::AwaitEnd(Deadline deadline) {
  return state_->finished || state_->result.wait_until(deadline) == std::future_status::ready;
}

ProcessResult Process::Finish(Deadline deadline) {
  if (!state_->finished) {
    CloseInput();
    const bool timed_out = !AwaitEnd(deadline);
    if (timed_out) state_->Kill();
    state_->finished = state_->result.get();
    state_->finished->timed_out = timed_out;
  }
  return *state_->finished;
}

std::string ProcessResult::Describe() const {
  if (timed_out) return "ran out of time";
  if (signal != 0) return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
  return fmt::format("exited with status {}", exit_code);
}

std::vector<std::string> ProcessResult::LogLines(size_t limit) const {
  std::vector<std::string> lines;
  for (const std::string_view line : SplitLines(log)) {
    if (!line.empty()) lines.push_back(Excerpt(line, 400));
  }
  if (lines.size() > limit && limit >= 3) {
    // After much progress, the first error tells more than the first lines do.
    const auto error = std::ranges::find_if(lines, [](const std::string& line) {
      return line.find("error:") != std::string::npos || line.starts_with("FAILED:");
    });
    if (error != lines.end()) lines.erase(lines.begin(), std::min(error, lines.end() - limit));
  }
  if (lines.size() > limit && limit >= 3) {
    const size_t left_out = lines.size() - limit + 1;
    const auto first = lines.begin() + limit / 2;
    *first = fmt::format("... {} more lines ...", left_out);
    lines.erase(first + 1, first + left_out);
  }
  return lines;
}

ProcessResult RunProcess(const Command& command, const ProcessLimits& limits,
                         std::string_view input) {
  const Deadline deadline = DeadlineAfter(limits.timeout);
  const auto next_look = [&] {
    if (limits.checkpoint) limits.checkpoint();
    return std::min(deadline, DeadlineAfter(100ms));
  };
  const auto in_time = [&] { return Deadline::clock::now() < deadline; };

  Process process(command);
  std::jthread feeder;  // Ends once the child is dead, so every way out kills that first.
  std::string output;
  try {
    if (input.empty()) {
      process.CloseInput();
    } else {
      feeder = std::jthread([&] {
        process.Write(input, kNoDeadline);
        process.CloseInput();
      });
    }
    while (in_time()) {
      const auto data = process.Read(limits.output_bytes, next_look());
      if (!data) break;
      output += *data;
      if (output.size() > limits.output_bytes) {
        Fail(code::kOverLimit, "'{}' wrote more than {} bytes", Printable(command.argv[0]),
             limits.output_bytes);
      }
    }
    while (in_time() && !process.AwaitEnd(next_look())) {
    }
  } catch (...) {
    process.Kill();
    throw;
  }
  const bool timed_out = !process.AwaitEnd(Deadline::clock::now());
  process.Kill();
  if (feeder.joinable()) feeder.join();
  ProcessResult result = process.Finish(kNoDeadline);
  result.timed_out = timed_out;
  result.output = std::move(output);
  return result;
}

std::string RunTool(const Command& command, const ProcessLimits& limits) {
  ProcessResult result = RunProcess(command, limits);
  if (result.ok()) return std::move(result.output);
  // Build tools such as Ninja pass a compiler's errors on through standard output.
  result.log = result.output + "\n" + result.log;
  const std::string name = std::filesystem::path(command.argv[0]).filename();
  throw Error(Diagnostic{.code = code::kToolFailed,
                         .message = fmt::format("{} {}", Printable(name), result.Describe()),
                         .notes = result.LogLines()});
}

std::string ShellQuoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::optional<std::filesystem::path> FindProgram(std::string_view name) {
  const auto runnable = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string_view::npos) {
    if (runnable(name)) return std::filesystem::absolute(name);
    return std::nullopt;
  }
  std::istringstream folders(SearchPath());
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto path = std::filesystem::path(folder) / name;
    if (!folder.empty() && runnable(path)) return std::filesystem::absolute(path);
  }
  return std::nullopt;
}

}  // namespace ingot
