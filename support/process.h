#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/stream.h"

namespace ingot {

// A program to start. No shell is involved, so arguments stay text.
struct Command {
  std::vector<std::string> argv;    // argv[0] is a path, or a name to find on PATH.
  std::filesystem::path directory;  // Empty for ours.

  // Added to a fixed environment of PATH, TMPDIR and LC_ALL=C, or to all of ours.
  std::map<std::string, std::string> environment;
  bool inherit_environment = false;

  int64_t memory_limit = 0;  // Bytes of address space, which sanitizers need unlimited; 0 for none.

  // Process::Write and Read reach the child's descriptors 3 and 4 instead of 0 and 1. Its standard
  // input is then empty, and its standard output joins the log.
  bool side_channel = false;
  int descriptor = -1;  // Otherwise, one of ours that becomes the child's descriptor 3.
};

struct ProcessResult {
  int exit_code = 0;
  int signal = 0;  // What killed it, or 0.
  bool timed_out = false;
  std::string output;  // Standard output. Filled by RunProcess only.
  std::string log;     // Standard error. The middle of a very long one is left out.

  bool ok() const { return exit_code == 0 && signal == 0 && !timed_out; }
  // Such as "exited with status 1" or "was killed by signal 11 (Segmentation fault)".
  std::string Describe() const;
  // The log as notes of a diagnostic: at most `limit` printable lines, from its start and its end.
  std::vector<std::string> LogLines(size_t limit = 30) const;
};

// A running child, and the Stream to it. Safe to start from any thread of a threaded program.
//
// The child inherits no descriptor and no signal setting, and leads its own process group. That
// group is killed when the child ends or this object is destroyed; the child also dies with us.
class Process : public Stream {
 public:
  // Throws `tool-failed` if the program cannot be started.
  explicit Process(const Command& command);
  ~Process() override;

  std::optional<std::string> Read(size_t limit, Deadline deadline) override;
  bool Write(std::string_view data, Deadline deadline) override;

  // The child reads the end of its input. Write and CloseInput may run beside Read.
  void CloseInput();
  // Whether the child has ended by the deadline.
  bool AwaitEnd(Deadline deadline);
  int pid() const;
  // Callable from any thread. A Read or Write that is waiting then returns.
  void Kill();

  // Closes the child's input and waits for its end, killing it at the deadline.
  ProcessResult Finish(Deadline deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct ProcessLimits {
  std::chrono::milliseconds timeout{0};  // Zero for none.
  size_t output_bytes = size_t{256} << 20;
  // Called several times a second. If it throws, the child is killed and the error passes on.
  std::function<void()> checkpoint;
};

// Runs a program to its end, with `input` on its standard input.
ProcessResult RunProcess(const Command& command, const ProcessLimits& limits = {},
                         std::string_view input = {});

// Returns the program's standard output. Unless it succeeds, throws `tool-failed` with its log.
std::string RunTool(const Command& command, const ProcessLimits& limits = {});

// `text` as one word of a POSIX shell.
std::string ShellQuoted(std::string_view text);

// The executable file that `name` means: itself if it has a slash, else the first on PATH.
std::optional<std::filesystem::path> FindProgram(std::string_view name);

}  // namespace ingot
