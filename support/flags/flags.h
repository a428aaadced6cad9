#pragma once

// Command lines, described as data. Only parse.cc knows the parsing library, which is slow to
// compile; the same description also reads ingot.toml, and writes help, manual pages and
// completion.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace ingot {

// The code of an Error for a command line that makes no sense. Programs exit with status 2.
inline constexpr char kUsageError[] = "usage";

struct Flag {
  std::string names;        // "-t,--target"; for a positional argument, "MODEL".
  std::string placeholder;  // What stands for the value in help. Empty for a switch.
  std::string help;
  // Called once per occurrence, with empty text for a switch. Throws an Error that says what was
  // expected, if the value is wrong.
  std::function<void(const std::string&)> set;
  std::vector<std::string> choices;  // If any, the only values allowed.
  bool repeated = false;
  bool required = false;

  Flag& Repeated();
  Flag& Required();
  bool is_positional() const { return !names.starts_with('-'); }
  bool is_switch() const { return placeholder.empty() && !is_positional(); }
  // Such as "--target".
  std::string_view long_name() const;
  // Checks `value` and calls `set`. Throws a usage Error that names the flag.
  void Apply(const std::string& value) const;
};

// The flags of one command. What they point to must outlive the parsing.
class Flags {
 public:
  using Setter = std::function<void(const std::string&)>;

  // The result is valid until the next flag is added.
  Flag& Add(Flag flag);
  Flag& Add(std::string names, std::string placeholder, std::string help, Setter set);
  Flag& Add(std::string names, std::string placeholder, std::string help, std::string* value);
  Flag& Add(std::string names, std::string placeholder, std::string help, Path* value);
  Flag& Add(std::string names, std::string placeholder, std::string help,
            std::vector<std::string>* values);
  // A whole number of at least 1.
  Flag& Add(std::string names, std::string placeholder, std::string help, int* value);
  Flag& Choice(std::string names, std::vector<std::string> choices, std::string help,
               std::string* value);
  Flag& Switch(std::string names, std::string help, bool* value);

  const std::vector<Flag>& all() const { return flags_; }
  // By long name, such as "--target"; null if there is none.
  const Flag* Find(std::string_view long_name) const;

 private:
  std::vector<Flag> flags_;
};

// Readers for setters. Each throws a usage Error that says what it expected.
int64_t IntegerFlag(std::string_view text, int64_t lowest, int64_t highest);
double NumberFlag(const std::string& text);  // It must be finite.
int64_t ByteSizeFlag(std::string_view text);
// Splits "a,b" at commas.
std::vector<std::string> ListFlag(std::string_view text);
// Splits "LEFT=RIGHT" at the first equals sign. `form` is for the error.
std::pair<std::string, std::string> PairFlag(std::string_view text, std::string_view form);

struct CommandSyntax {
  std::string name;  // "compile" or "cache stats". Empty for the program itself.
  std::string summary;
  Flags flags;
  std::string exit_status;  // What each means, for the manual page.

  // "cache" and "stats", of "cache stats".
  std::string_view group() const;
  std::string_view word() const;
};

struct ParsedCommand {
  size_t index = 0;
  std::vector<std::string> flags_given;  // By long name.
};

// Finds the command that the arguments name, and applies its flags. The first
// command is the program itself; a command whose name starts others' ("cache") only groups them,
// unless it has a positional argument of its own.
// Adds --help, and to the program --version, --completion and --write-manual; returns nothing after
// serving one of those. Throws a usage Error.
std::optional<ParsedCommand> ParseCommandLine(std::string_view program,
                                              std::vector<CommandSyntax> commands, int argc,
                                              const char* const* argv);

// The same for another machine's arguments, without the program's name. It serves only --help,
// whose text goes to `help`, and so touches nothing here.
std::optional<ParsedCommand> ParseArguments(std::string_view program,
                                            std::vector<CommandSyntax> commands,
                                            const std::vector<std::string>& arguments,
                                            std::string& help);

}  // namespace ingot
