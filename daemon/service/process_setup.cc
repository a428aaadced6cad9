#include "daemon/service/process_setup.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace ingot {

void ReapOrphansIfInit() {
  if (getpid() != 1) return;
  sigset_t signals;
  sigset_t earlier;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, &earlier);
  const pid_t daemon = fork();
  if (daemon <= 0) {
    sigprocmask(SIG_SETMASK, &earlier, nullptr);
    return;
  }
  for (int number = 0;;) {
    sigwait(&signals, &number);
    if (number != SIGCHLD) kill(daemon, number);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == daemon) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }
}

void RaiseSoftLimits(bool all) {
  const auto raise = [](int resource, rlim_t wanted) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) != 0) return;
    limit.rlim_cur = std::clamp(wanted, limit.rlim_cur, limit.rlim_max);
    setrlimit(resource, &limit);
  };
  raise(RLIMIT_NOFILE, RLIM_INFINITY);
  if (!all) return;
  for (const int resource : {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA, RLIMIT_NPROC}) {
    raise(resource, RLIM_INFINITY);
  }
  raise(RLIMIT_STACK, 8 << 20);
}

}  // namespace ingot
