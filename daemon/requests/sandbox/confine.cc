#include "daemon/requests/sandbox/confine.h"

#include <absl/base/config.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <new>
#include <system_error>

#include <malloc.h>
#include "support/digest.h"

namespace ingot::sandbox {
namespace {

constexpr size_t kHelperStackBytes = 1 << 20;  // Stacks count against the limit, used or not.

constexpr const char* kHarmlessCalls[] = {
    "read",         "write",           "writev",        "recvmsg",         "sendmsg",
    "poll",         "ppoll",           "close",         "lseek",           "brk",
    "mmap",         "munmap",          "mremap",        "mprotect",        "madvise",
    "futex",        "set_robust_list", "rseq",          "sched_yield",     "sched_getaffinity",
    "rt_sigaction", "rt_sigprocmask",  "rt_sigreturn",  "sigaltstack",     "restart_syscall",
    "getpid",       "gettid",          "clock_gettime", "clock_nanosleep", "getrandom",
    "exit",         "exit_group"};

void LowerOwnLimit(int resource, rlim_t soft, rlim_t hard) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit = {std::min(limit.rlim_cur, soft), std::min(limit.rlim_max, hard)};
  setrlimit(resource, &limit);
}

// Returns an errno value, or 0.
int InstallCallFilter() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  if (!filter) return ENOSYS;
  for (const char* name : kHarmlessCalls) {
    seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
  }
  const scmp_arg_cmp is_thread = {0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD};
  seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, &is_thread);
  // A filter cannot read this one's flags, and the C library then falls back to clone.
  seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  const scmp_arg_cmp is_self = {0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(getpid()), 0};
  seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1, &is_self);  // abort
  return -seccomp_load(filter.get());
}

}  // namespace

std::string ConfineThisProcess(int64_t memory_bytes) {
  Digest::Of("");  // OpenSSL reads its settings on first use.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  prctl(PR_SET_NAME, "ingotd-compile");
  pthread_attr_t threads;
  pthread_attr_init(&threads);
  pthread_attr_setstacksize(&threads, kHelperStackBytes);
  pthread_setattr_default_np(&threads);
  pthread_attr_destroy(&threads);

  // Packing makes and frees a large tensor for every layer, and fresh pages cost more than it does.
  const int kept = static_cast<int>(std::min<int64_t>(memory_bytes / 16, 32 << 20));
  mallopt(M_MMAP_THRESHOLD, kept);
  mallopt(M_TRIM_THRESHOLD, 4 * kept);
  mallopt(M_ARENA_MAX, 1);  // So that one thread can use what another has freed.

  LowerOwnLimit(RLIMIT_CPU, kMostCpuSeconds, kMostCpuSeconds + 1);
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(_GLIBCXX_TSAN)
  // This counts the heap, and not the model's mapped files.
  LowerOwnLimit(RLIMIT_DATA, memory_bytes, memory_bytes);
#endif
  std::set_new_handler([] { _exit(kOutOfMemoryStatus); });
  const int error = InstallCallFilter();
  return error == 0 ? "" : std::generic_category().message(error);
}

}  // namespace ingot::sandbox
