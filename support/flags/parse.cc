#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <sstream>

#include "support/diagnostic.h"
#include "support/flags/flags.h"
#include "support/flags/reference.h"
#include "support/spelling.h"

namespace ingot {
namespace {

constexpr char kHelpNames[] = "-h,--help";

// The flags with which every program describes itself, in place of doing its work.
class SelfDescription {
 public:
  explicit SelfDescription(std::vector<CommandSyntax>& commands) : commands_(commands) {
    Flags& flags = commands.front().flags;
    flags.Switch("--version", "Print the version", &version_);
    flags.Choice("--completion", {"bash", "zsh", "fish"}, "Print a shell's completion script",
                 &shell_);
    flags.Add("--write-manual", "DIR", "Write the manual pages there", &manual_);
  }

  // Returns whether anything was asked for.
  bool Serve(std::string_view program) const {
    if (version_) fmt::print("{} {}\n", program, INGOT_VERSION);
    if (!shell_.empty()) {
      std::cout << CompletionScript(shell_, program, ReferenceOf(commands_)) << std::flush;
    }
    if (!manual_.empty()) {
      for (const auto& [name, page] : ManualPages(program, INGOT_VERSION, ReferenceOf(commands_))) {
        WriteFile(manual_ / name, page);
      }
    }
    return version_ || !shell_.empty() || !manual_.empty();
  }

 private:
  const std::vector<CommandSyntax>& commands_;
  bool version_ = false;
  std::string shell_;
  Path manual_;
};

void Declare(const Flag& flag, CLI::App& app) {
  if (flag.names == kHelpNames) {
    app.set_help_flag(flag.names, flag.help);
    return;
  }
  if (flag.is_switch()) {
    app.add_flag_callback(flag.names, [&flag] { flag.Apply(""); }, flag.help);
    return;
  }
  const auto apply = [&flag](const CLI::results_t& values) {
    for (const std::string& value : values) flag.Apply(value);
    return true;
  };
  CLI::Option* option = app.add_option(flag.names, CLI::callback_t(apply), flag.help);
  option->required(flag.required)->type_name(flag.placeholder);
  // As with C compilers, the last of a repeated single flag wins, so that scripts can override.
  option->multi_option_policy(flag.repeated ? CLI::MultiOptionPolicy::TakeAll
                                            : CLI::MultiOptionPolicy::TakeLast);
  // Several values may follow a flag whose placeholder says so.
  if (flag.repeated && (flag.is_positional() || flag.placeholder.ends_with("VALUES..."))) {
    option->expected(1, -1)->allow_extra_args();
  }
}

CLI::App& InnermostCommand(CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app : InnermostCommand(*chosen.front());
}

bool OnlyGroups(CLI::App& app) {
  return !app.get_subcommands({}).empty() &&
         app.get_options([](CLI::Option* option) { return option->get_positional(); }).empty();
}

// Names only the first word that was left over, since those after it are usually its values.
std::string DescribeExtra(CLI::App& root) {
  const std::string word = Printable(root.remaining(/*recurse=*/true).at(0));
  if (word.starts_with('-')) return fmt::format("there is no option '{}'", word);
  if (OnlyGroups(InnermostCommand(root))) return fmt::format("there is no command '{}'", word);
  return fmt::format("'{}' is one argument too many", word);
}

// What other tools call the things that people look for first.
constexpr std::pair<std::string_view, std::string_view> kUsualWords[] = {
    {"bench", "--profile"},
    {"benchmark", "--profile"},
    {"convert", "compile"},
    {"generate", "compile"},
    {"export", "compile"},
    {"analyze", "inspect"},
    {"info", "inspect"},
    {"summary", "inspect"},
    {"validate", "eval"},
    {"evaluate", "eval"},
    {"test", "eval"},
    {"predict", "run"},
    {"infer", "run"},
    {"boards", "targets"},
    {"calibrate", "--calibration"},
    {"check", "doctor"},
    {"--out", "--output"},
    {"--outdir", "--output"},
    {"--output-dir", "--output"},
    {"--cpu", "--target"},
    {"--mcpu", "--target"},
    {"--arch", "--target"},
    {"--int8", "--quantize"},
    {"--quant", "--quantize"}};

// The words to type for the command or flag that is called `word`, with or without dashes, wherever
// it belongs. Empty if there is none.
std::string PlaceOf(std::string_view word, const std::vector<CommandSyntax>& commands) {
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  for (const CommandSyntax& command : commands) {
    if (!word.empty() && command.word() == word) return " " + command.name;
  }
  const std::string flag = fmt::format("--{}", word);
  for (const CommandSyntax& command : commands) {
    if (command.flags.Find(flag) == nullptr) continue;
    return fmt::format("{}{} {}", command.name.empty() ? "" : " ", command.name, flag);
  }
  return "";
}

// The option or command that the first word left over may have been meant as.
std::string GuessExtra(CLI::App& root, const std::vector<CommandSyntax>& commands) {
  const std::string given = root.remaining(/*recurse=*/true).at(0);
  std::string word = given.substr(0, given.find('='));
  CLI::App& command = InnermostCommand(root);
  const bool is_flag = word.starts_with('-');
  if (!is_flag && !OnlyGroups(command)) return "";
  if (word.ends_with(".onnx") || word.ends_with(".tflite")) {
    return fmt::format("did you mean '{} compile {}'?", root.get_name(), Printable(word));
  }
  if (const size_t at = word.rfind("ise"); at != word.npos && at + 3 == word.size())
    word[at + 1] = 'z';
  for (const auto& [usual, ours] : kUsualWords) {
    if (word == usual) word = ours;
  }
  if (is_flag && word.size() > 2 && word[1] != '-') word.insert(0, "-");

  std::vector<std::string> known;
  if (is_flag) {
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
  } else {
    for (const CLI::App* each : command.get_subcommands({})) known.push_back(each->get_name());
  }
  const std::string place = std::ranges::count(known, word) > 0 ? "" : PlaceOf(word, commands);
  if (place.empty()) return word.size() > 2 ? DidYouMean(word, known) : "";
  // Such as --inputs, which `eval` has, for the --input of `run`.
  for (const std::string& own : known) {
    if (own + "s" == word || own == word + "s") return fmt::format("did you mean '{}'?", own);
  }
  return fmt::format("did you mean '{}{}'?", root.get_name(), place);
}

[[noreturn]] void FailUsage(std::string message, CLI::App& app, std::string hint = "") {
  std::string words;
  for (const CLI::App* level = &InnermostCommand(app); level; level = level->get_parent()) {
    words.insert(0, level->get_name() + " ");
  }
  if (hint.empty()) hint = "see '" + words + "--help'";
  throw Error(
      Diagnostic{.code = kUsageError, .message = std::move(message), .hint = std::move(hint)});
}

// `describe` is called after parsing, and returns whether it has served the call.
std::optional<ParsedCommand> ParseWith(std::string_view program,
                                       std::vector<CommandSyntax>& commands,
                                       const std::vector<std::string>& arguments,
                                       std::ostream& help, const std::function<bool()>& describe) {
  CLI::App root(commands.front().summary, std::string(program));
  for (CommandSyntax& command : commands) {
    command.flags.Add(kHelpNames, "", "Print help", Flags::Setter());
  }
  root.get_formatter()->column_width(36);

  std::map<std::string, CLI::App*> apps;
  for (const CommandSyntax& command : commands) {
    const std::string word(command.word());
    CLI::App* app = &root;
    if (!command.name.empty()) {
      CLI::App* group = apps.at(std::string(command.group()));
      app = group->add_subcommand(word, command.summary);
      group->require_subcommand(0, 1);
    }
    apps[command.name] = app;
    // Declaring every command's flags would take longer than the rest of a cached compile.
    if (!word.empty() && std::ranges::count(arguments, word) == 0) continue;
    for (const Flag& flag : command.flags.all()) Declare(flag, *app);
  }

  try {
    root.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    root.exit(request, help);
    help.flush();
    return std::nullopt;
  } catch (const CLI::ExtrasError&) {
    FailUsage(DescribeExtra(root), root, GuessExtra(root, commands));
  } catch (const CLI::ParseError& error) {
    FailUsage(error.what(), root);
  }

  if (describe()) return std::nullopt;

  CLI::App& chosen = InnermostCommand(root);
  if (OnlyGroups(chosen)) {
    std::vector<std::string> names;
    for (const CLI::App* inner : chosen.get_subcommands({})) names.push_back(inner->get_name());
    FailUsage(fmt::format("name a command: {}", fmt::join(names, ", ")), root);
  }
  ParsedCommand parsed;
  while (apps[commands[parsed.index].name] != &chosen) ++parsed.index;
  for (const CLI::Option* option : chosen.parse_order())
    parsed.flags_given.push_back(option->get_name());
  return parsed;
}

}  // namespace

std::optional<ParsedCommand> ParseCommandLine(std::string_view program,
                                              std::vector<CommandSyntax> commands, int argc,
                                              const char* const* argv) {
  SelfDescription description(commands);
  return ParseWith(program, commands, {argv + std::min(argc, 1), argv + argc}, std::cout,
                   [&] { return description.Serve(program); });
}

std::optional<ParsedCommand> ParseArguments(std::string_view program,
                                            std::vector<CommandSyntax> commands,
                                            const std::vector<std::string>& arguments,
                                            std::string& help) {
  std::ostringstream text;
  auto parsed = ParseWith(program, commands, arguments, text, [] { return false; });
  help = text.str();
  return parsed;
}

}  // namespace ingot
