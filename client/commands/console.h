#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"
#include "support/flags/flags.h"

namespace google::protobuf {
class Message;
}

namespace ingot::cli {

using Json = nlohmann::ordered_json;

enum ExitStatus { kDone = 0, kRefused = 1, kWrongUsage = 2, kUnreachable = 3 };

ExitStatus ExitStatusOf(const Diagnostic& error);

// A command's way to the user.
//
// People read standard error, and lists and values on standard output. With --json, standard output
// holds one object and nothing else: `result()`, with the diagnostics added, on failure too.
class Console {
 public:
  explicit Console(bool has_colour);
  virtual ~Console();

  void DefineJsonFlag(Flags& flags);
  bool wants_json() const { return wants_json_; }
  void set_wants_json(bool wanted) { wants_json_ = wanted; }

  Json& result() { return *result_; }
  // The file that diagnostics are about.
  void set_subject(std::string subject) { subject_ = std::move(subject); }
  // Shows diagnostics now, and adds them to the result.
  void Report(const std::vector<Diagnostic>& diagnostics);
  // Only shows one.
  void Show(const Diagnostic& diagnostic, std::string_view subject);
  // Reports the exception that is being handled, and returns the exit status for it.
  ExitStatus ReportCurrentError();
  // A line for people, on standard error.
  void Say(std::string_view line);
  // Text for standard output, unless that is JSON.
  void Print(std::string_view text);

  // Prints the result if JSON is wanted, and starts another. Done once more when the command
  // returns, if there is anything new.
  void FlushResult();

 protected:
  enum class Channel { kOutput, kError };
  virtual void Write(Channel channel, std::string_view text) = 0;

 private:
  const bool has_colour_;
  bool wants_json_ = false;
  std::string subject_;
  bool flushed_ = false;
  std::unique_ptr<Json> result_;
};

// Rows of cells, lined up. `alignment` has an 'l' or an 'r' per column.
std::string FormatTable(std::string_view alignment,
                        const std::vector<std::vector<std::string>>& rows);

// A message's fields under their own names, with numbers as numbers and enums as lower-case words.
Json JsonOf(const google::protobuf::Message& message);

}  // namespace ingot::cli
