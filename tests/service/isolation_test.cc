// Whatever becomes of one compile's process, it ends that compile alone.

#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <future>

#include "tests/onnx_writer/onnx_writer.h"
#include "tests/service/service.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Its self-test is computed by the compiler, and takes years.
std::string EndlessModel() {
  return OnnxWriter(R"(net (float[4] x) => (float[4] y) {
      n = Constant <value = int64 {1000000000000000}> ()
      go = Constant <value = bool {1}> ()
      y = Loop (n, go, x) <body = step (int64 i, bool more, float[4] a) => (bool on, float[4] b) {
        on = Identity(more)
        b = Sin(a) }> })")
      .Serialize();
}

std::vector<pid_t> ChildrenOfProcess(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code error;
  for (const auto& task :
       std::filesystem::directory_iterator(fmt::format("/proc/{}/task", parent), error)) {
    std::ifstream list(task.path() / "children");
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

class Isolation : public Service {
 protected:
  void StartForTeams(const Arguments& flags) {
    first_ = Grant("a", "compile");
    ActAs(Grant("b", "compile"));
    Start(flags + Arguments{"--compiles", "1"});
  }

  std::future<Reply> CompileAsFirstTeam(const std::string& model) const {
    Put("first", model);
    Command command = CommandOf({"ingot", "compile", "first", "--self-test", "--json"});
    command.environment["INGOT_TOKEN"] = first_;
    return std::async(std::launch::async, [this, command] { return ReplyOf(command); });
  }

  // The older of the daemon's two spare processes, which serves next, once that is confined.
  pid_t CompileProcess() const {
    pid_t child = 0;
    EXPECT_TRUE(Eventually([&] {
      const std::vector<pid_t> children = ChildrenOfProcess(daemon_->process().pid());
      if (children.size() != 2) return false;
      child = children[0];
      return ReadFile(fmt::format("/proc/{}/status", child)).find("NoNewPrivs:\t1") !=
             std::string::npos;
    }));
    return child;
  }

  void AwaitRunning() const {
    ASSERT_TRUE(Eventually([&] { return MetricValue("ingot_running_compiles", first_) == 1; }));
  }

  std::string first_;
};

TEST_F(Isolation, ACompilesProcessHoldsNothingOfTheDaemons) {
  StartForTeams({});
  const Path process = fmt::format("/proc/{}", CompileProcess());
  EXPECT_TRUE(Eventually(
      [&] { return ReadFile(process / "status").find("Seccomp:\t2") != std::string::npos; }));
  EXPECT_THAT(ReadFile(process / "environ"), Not(HasSubstr("INGOT_")));
  for (const auto& descriptor : std::filesystem::directory_iterator(process / "fd")) {
    EXPECT_THAT(read_symlink(descriptor).string(), testing::MatchesRegex("(pipe|socket):.*"));
    EXPECT_LE(std::stoi(descriptor.path().filename()), 3);
  }
}

TEST_F(Isolation, ACrashEndsOnlyItsOwnCompile) {
  StartForTeams({});
  const pid_t child = CompileProcess();
  std::future<Reply> doomed = CompileAsFirstTeam(EndlessModel());
  AwaitRunning();
  ASSERT_GT(child, 0);
  kill(child, SIGSEGV);
  Compile(TinyModel());
  const Reply reply = doomed.get();
  EXPECT_EQ(reply.code(), code::kInternal);
  EXPECT_THAT(reply.log, HasSubstr("the compiler's process"));
}

TEST_F(Isolation, AHungProcessLosesItsTurnAtTheDeadline) {
  StartForTeams({"--compile-timeout", "3"});
  const pid_t child = CompileProcess();
  ASSERT_GT(child, 0);
  kill(child, SIGSTOP);
  std::future<Reply> doomed = CompileAsFirstTeam(TinyModel(2));
  AwaitRunning();
  Compile(TinyModel());
  EXPECT_THAT(doomed.get().log, HasSubstr("--compile-timeout"));
  EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(fmt::format("/proc/{}", child)); }));
}

TEST_F(Isolation, ACancelledCompileFreesItsTurn) {
  StartForTeams({});
  Put("endless", EndlessModel());
  {
    const Process client(CommandOf({"ingot", "compile", "endless", "--self-test"}));
    AwaitRunning();
  }
  Compile(TinyModel());
}

TEST_F(Isolation, OneAllocationCannotPassTheBudget) {
  StartForTeams({"--memory-budget", "128M"});
  // The self-test's input alone takes 1 GiB.
  std::future<Reply> doomed = CompileAsFirstTeam(
      OnnxWriter("net (float[268435456] x) => (float[1] y) { y = ReduceSum(x) }").Serialize());
  const Reply reply = doomed.get();
  EXPECT_EQ(reply.code(), code::kOverLimit);
  EXPECT_THAT(reply.log, HasSubstr("--memory-budget"));
  Compile(TinyModel());
}

TEST_F(Isolation, ATuningJobsModelIsReadInAProcessOfItsOwn) {
  StartForTeams({"--compile-timeout", "3"});
  const pid_t child = CompileProcess();
  ASSERT_GT(child, 0);
  kill(child, SIGSTOP);
  Put("tuned", TinyModel());
  EXPECT_THAT(Ingot({"tune", "tuned", "--trials", "1"}).log, HasSubstr("--compile-timeout"));
  Compile(TinyModel());
}

TEST_F(Isolation, WithoutSeccompOnlyItsOwnersDaemonCompiles) {
  Put("forbid.c", R"(#include <errno.h>
      #include <seccomp.h>
      #include <sys/prctl.h>
      #include <unistd.h>
      int main(int argc, char** argv) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(seccomp), 0);
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(prctl), 1,
                         SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP));
        return seccomp_load(filter) || execvp(argv[1], argv + 1);
      })");
  RunTool(CommandOf({"cc", "forbid.c", "-lseccomp", "-o", "forbid"}));
  Put("model", TinyModel());
  const auto compile_with = [&](const Arguments& flags) {
    TestDaemon daemon(CommandOf(
        Arguments{At("forbid"), "ingotd", "--listen", "unix:" + At("s").string()} + flags));
    return TryCompile({"--server", daemon.address(), "--retry-for", "0"});
  };
  ActAs(Grant("a", "compile"));
  EXPECT_THAT(compile_with({"--tokens", "tokens.toml"}).log, HasSubstr("allow seccomp"));
  EXPECT_EQ(compile_with({}).status, 0);
}

TEST_F(Isolation, APrivateDaemonKeepsNoLimitOfItsFirstClient) {
  for (const std::string kind : {"-S", ""}) {
    Ingot({"daemon", "stop"});
    RunTool(CommandOf({"sh", "-c", fmt::format("ulimit {} -t 5000 && ingot targets", kind)}));
    Compile(TinyModel());
    const pid_t daemon = Ingot({"daemon", "status"}).json.at("pid");
    EXPECT_THAT(ReadFile(fmt::format("/proc/{}/limits", daemon)),
                Not(testing::ContainsRegex("cpu time +5000")));
  }
}

TEST_F(Isolation, AsProcessOneTheDaemonReapsOrphans) {
  const Arguments alone = {"unshare", "-Urpf", "--mount-proc", "--kill-child"};
  if (!RunProcess(CommandOf(alone + Arguments{"true"})).ok()) GTEST_SKIP() << "no user namespaces";
  const Path compiler = PutScript("cc", "(true &)\nexec cc \"$@\"\n");
  TestDaemon daemon(CommandOf(alone + Arguments{"ingotd", "--listen", "unix:" + At("s").string(),
                                                "--toolchain", "a=" + compiler.string()}));
  Compile(TinyModel(), {"--emit", "lib", "-t", "c", "--server", daemon.address()});
  const pid_t init = ChildrenOfProcess(daemon.process().pid()).at(0);
  EXPECT_TRUE(Eventually([&] { return ChildrenOfProcess(init).size() == 1; }));
  kill(init, SIGTERM);
  EXPECT_TRUE(daemon.process().Finish(DeadlineAfter(std::chrono::minutes(2))).ok());
}

TEST_F(Isolation, AKilledWorkerLeavesNoFiles) {
  Start();
  MakeDirectories(At("scratch"));
  // Its C compiler never ends, so it dies with the model's files in place.
  PutScript("bin/cc", "case \"$*\" in *-c*) touch " + At("building").string() +
                          "; exec sleep 600;; esac\nexec " + FindProgram("cc")->string() +
                          " \"$@\"\n");
  Command command = CommandOf({"ingot", "worker", "--device", "host"});
  command.environment["PATH"].insert(0, At("bin").string() + ":");
  command.environment["TMPDIR"] = At("scratch");
  Process worker(command);
  ASSERT_TRUE(Eventually([&] { return !Ingot({"devices"}).json.at("farm").empty(); }));
  Put("model", TinyModel());
  const Process client(CommandOf({"ingot", "run", "model", "--device", "farm"}));
  ASSERT_TRUE(Eventually([&] { return exists(At("building")); }));
  worker.Kill();
  EXPECT_TRUE(Eventually([&] { return is_empty(At("scratch")); }));
}

}  // namespace
}  // namespace ingot::test
