// ingotd. Once it serves, it prints "listening on ADDRESS" for each address on standard output,
// and then "web page at URL" if it has one.

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "daemon/requests/sandbox/child.h"
#include "daemon/service/config.h"
#include "daemon/service/daemon.h"
#include "daemon/service/process_setup.h"
#include "daemon/service/server.h"
#include "daemon/web/web_server.h"
#include "support/flags/flags.h"
#include "support/locations.h"
#include "support/log.h"
#include "wire/convert.h"

namespace ingot {
namespace {

constexpr auto kPrivateIdleTime = std::chrono::minutes(15);
constexpr int kPredecessorWaitMs = 3000;  // One that is stopping needs a moment to let go.

// Must come before any thread starts, since threads inherit the mask.
FileDescriptor CatchStopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then a failed write, like a full disk.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return FileDescriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

void Redirect(int fd, const Path& path) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file) dup2(file.get(), fd);
}

// Returns why the daemon should stop, once it should.
std::string_view AwaitStop(Daemon& daemon, const RunFolder& run, const FileDescriptor& signals) {
  pollfd events[] = {{.fd = signals.get(), .events = POLLIN},
                     {.fd = daemon.config.once ? STDIN_FILENO : -1, .events = POLLIN}};
  while (true) {
    poll(events, std::size(events), /*timeout=*/1000);
    if (events[0].revents != 0) return "asked to";
    if (events[1].revents != 0) return "its client has ended";
    if (daemon.config.is_private && run.IsGone()) {
      // A successor may own that path by now, so the store must not be closed or written again.
      std::_Exit(0);
    }
    daemon.store.Flush();
    daemon.gate.CancelRevoked();
    const bool may_idle_out = daemon.config.is_private && !daemon.config.once;
    if (may_idle_out && daemon.gate.idle_time() > kPrivateIdleTime && daemon.gate.Close(0)) {
      return "idle";
    }
  }
}

void RunDaemon(DaemonConfig config) {
  ReapOrphansIfInit();
  const FileDescriptor signals = CatchStopSignals();
  RaiseSoftLimits(/*all=*/config.is_private);
  umask(077);  // Its files and sockets give access to models.
  if (config.shared.log_format == "json") LogAsJson();
  std::optional<TempDir> temporary;
  if (config.once) config.cache_dir = temporary.emplace().path();

  const RunFolder run(config.cache_dir);
  const FileDescriptor lock = LockFile(run.daemon_lock(), kPredecessorWaitMs);
  if (!lock) Fail(wire::kBusy, "another daemon is using '{}'", config.cache_dir.string());
  if (config.is_private) Redirect(STDERR_FILENO, run.log());

  Daemon daemon(std::move(config));
  if (daemon.config.is_private) {
    WriteFileIfChanged(run.build_stamp(), FileIdentity("/proc/self/exe"));
  } else {
    unlink(run.build_stamp().c_str());
  }
  std::optional<WebServer> web;  // Outlives the drain, which its /healthz reports.
  if (!daemon.config.shared.web.empty()) web.emplace(daemon);
  const Server server(daemon, run);
  for (const std::string& address : server.addresses()) fmt::print("listening on {}\n", address);
  if (web) fmt::print("web page at {}\n", web->url());
  std::fflush(stdout);
  // The client that started this daemon reads to the end.
  if (daemon.config.is_private) Redirect(STDOUT_FILENO, "/dev/null");
  Log(Severity::kNote, "stopping: {}", AwaitStop(daemon, run, signals));
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  using namespace ingot;
  if (argc == 3 && std::string_view(argv[1]) == sandbox::kChildFlag) {
    sandbox::RunChild(std::strtoll(argv[2], nullptr, 10));
  }
  // A client that starts a private daemon sees only its standard output.
  const bool has_client = argc > 1 && std::string_view(argv[1]) == "--private";
  try {
    if (auto config = LoadDaemonConfig(argc, argv)) RunDaemon(std::move(*config));
    // The store is closed. gRPC's threads still run, so static objects must not be destroyed.
    std::fflush(stdout);
    std::_Exit(0);
  } catch (const std::exception&) {
    const Diagnostic problem = wire::CurrentError().diagnostic();
    std::fputs(Render(problem, "ingotd").c_str(), has_client ? stdout : stderr);
    return problem.code == kUsageError ? 2 : 1;
  }
}
