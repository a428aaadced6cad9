#pragma once

// A subcommand is a file with a class derived from Subcommand, and a row in subcommands.cc.

#include <chrono>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/connection.h"
#include "support/diagnostic.h"
#include "support/flags/flags.h"
#include "support/own_files.h"

namespace google::protobuf {
class Message;
}

namespace ingot::cli {

using Json = nlohmann::ordered_json;

enum ExitStatus { kDone = 0, kRefused = 1, kWrongUsage = 2, kUnreachable = 3 };

ExitStatus ExitStatusOf(const Diagnostic& error);

// What every subcommand has: the daemon, and the way to the user.
//
// People read standard error, and lists and values on standard output. With --json, standard output
// holds one object and nothing else: `result()`, with the diagnostics added, on failure too.
class Context {
 public:
  Context();
  ~Context();

  // Adds --json, and --server with the flags that go with it.
  void DefineFlags(Flags& flags);
  bool wants_json() const { return wants_json_; }
  void set_wants_json(bool wanted) { wants_json_ = wanted; }

  // Connects on first use.
  Connection& connection();
  const ServerSettings& server() const { return server_; }

  // Every file that a user names for output is written through this.
  OwnFiles& own_files() { return own_files_; }

  Json& result() { return *result_; }
  // The file that diagnostics are about.
  void set_subject(std::string subject) { subject_ = std::move(subject); }
  // Shows diagnostics now, and adds them to the result.
  void Report(const std::vector<Diagnostic>& diagnostics);
  // Reports the exception that is being handled, and returns the exit status for it.
  ExitStatus ReportCurrentError();
  // A line for people, on standard error.
  void Say(std::string_view line);
  // Text for standard output, unless that is JSON.
  void Print(std::string_view text);
  // A passing line on standard error, if that is a terminal. Otherwise a plain one, whenever work
  // has gone on in silence for a while.
  void ShowProgress(std::string_view text);

  // Prints the result if JSON is wanted, and starts another. Done once more when the subcommand
  // returns, if there is anything new.
  void FlushResult();

 private:
  void ClearProgress();

  ServerSettings server_;
  OwnFiles own_files_;
  bool wants_json_ = false;
  std::string subject_;
  bool shows_progress_ = false;
  std::optional<std::chrono::steady_clock::time_point> silent_since_;
  bool flushed_ = false;
  std::unique_ptr<Json> result_;
  std::unique_ptr<Connection> connection_;
};

class Subcommand {
 public:
  virtual ~Subcommand() = default;

  // Declares flags that point into this object. Called for every subcommand, so it must be quick.
  virtual void Define(Flags& /*flags*/) {}
  // An Error that escapes is reported, and decides the exit status.
  virtual ExitStatus Run(Context& context) = 0;
};

// Runs the subcommand that the arguments name.
ExitStatus RunCommandLine(int argc, const char* const* argv);

// Rows of cells, lined up. `alignment` has an 'l' or an 'r' per column.
std::string FormatTable(std::string_view alignment,
                        const std::vector<std::vector<std::string>>& rows);

// A message's fields under their own names, with numbers as numbers and enums as lower-case words.
Json JsonOf(const google::protobuf::Message& message);

}  // namespace ingot::cli
