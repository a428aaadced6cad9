#pragma once

// A subcommand is a file with a class derived from Subcommand, and a row in subcommands.cc.

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>

#include "client/cli/connection.h"
#include "client/commands/console.h"
#include "support/own_files.h"

namespace ingot::cli {

// What every subcommand has: the daemon, the terminal and the user's files.
class Context final : public Console {
 public:
  Context();

  // Adds --json, and --server with the flags that go with it.
  void DefineFlags(Flags& flags);

  // Connects on first use.
  Connection& connection();
  const ServerSettings& server() const { return server_; }

  // Every file that a user names for output is written through this.
  OwnFiles& own_files() { return own_files_; }

  // A passing line on standard error, if that is a terminal. Otherwise a plain one, whenever work
  // has gone on in silence for a while.
  void ShowProgress(std::string_view text);

 private:
  void Write(Channel channel, std::string_view text) override;

  ServerSettings server_;
  OwnFiles own_files_;
  bool shows_progress_ = false;
  std::optional<std::chrono::steady_clock::time_point> silent_since_;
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

}  // namespace ingot::cli
