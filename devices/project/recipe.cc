#include "devices/project/recipe.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "support/boards.h"
#include "support/diagnostic.h"
#include "support/platforms/platforms.h"

namespace ingot {
namespace {

BoardRecipe::CommandLine CommandLineFrom(const nlohmann::json& recipe, const char* key) {
  BoardRecipe::CommandLine command;
  for (const nlohmann::json& part : recipe.value(key, nlohmann::json::array())) {
    command.push_back({part.is_array() ? part : nlohmann::json::array({part}), part.is_array()});
  }
  return command;
}

bool HasOnly(std::string_view text, int (*test)(int)) {
  return std::all_of(text.begin(), text.end(), [&](unsigned char c) { return test(c) != 0; });
}

}  // namespace

BoardRecipe BoardRecipe::Parse(std::string_view json, std::string_view source) {
  try {
    const nlohmann::json recipe = nlohmann::json::parse(json);
    const Board* known = FindBoard(recipe.at("target").get<std::string>());
    const Board board = known ? *known : Board{};
    return {.json = std::string(json),
            .target = recipe.at("target"),
            .ram_limit = 1024 * recipe.value("model_ram_kib", board.ram_kib),
            .flash_limit = 1024 * recipe.value("model_flash_kib", board.flash_kib),
            .folders = recipe.at("folders"),
            .variables = recipe.value("variables", ProjectOptions{}),
            .build = CommandLineFrom(recipe, "build"),
            .flash = CommandLineFrom(recipe, "flash"),
            .program = CommandLineFrom(recipe, "program"),
            .emulator = CommandLineFrom(recipe, "emulator"),
            .usb_id = recipe.value("usb_id", "")};
  } catch (const nlohmann::json::exception& error) {
    Fail(code::kInvalidInput, "{}: {}", Printable(source), Printable(error.what()));
  }
}

std::vector<std::string> Expand(const BoardRecipe::CommandLine& command,
                                const ProjectOptions& variables) {
  const auto lacks_a_value = [&](const std::string& word) {
    return word.find('@') != std::string::npos && FillVariables(word, variables) == word;
  };
  std::vector<std::string> argv;
  for (const auto& [words, optional] : command) {
    if (optional && std::any_of(words.begin(), words.end(), lacks_a_value)) continue;
    for (const std::string& word : words) argv.push_back(FillVariables(word, variables));
  }
  return argv;
}

const std::vector<ProjectOptionInfo>& KnownProjectOptions() {
  static const std::vector<ProjectOptionInfo> kOptions = {
      {"board", {"generate_project"}, "The board to make firmware for."},
      {"project_type", {"generate_project"}, "host_driven (the default) or standalone."},
      {"workspace_size_bytes",
       {"generate_project"},
       "Memory for the tensors of a graph executor on the host. The default is what they need.",
       true},
      {"port", {"generate_project", "flash", "open_transport"}, "The board's serial port."},
      {"serial_number",
       {"generate_project", "flash", "open_transport"},
       "The USB serial number of the board, if several are attached."},
  };
  return kOptions;
}

bool IsPlainSerialNumber(std::string_view text) { return !text.empty() && HasOnly(text, isalnum); }

void CheckProjectOptions(const ProjectOptions& options) {
  std::map<std::string, bool> is_integer;
  std::vector<std::string> names;
  for (const ProjectOptionInfo& known : KnownProjectOptions()) {
    is_integer[known.name] = known.is_integer;
    names.push_back(known.name);
  }
  for (const auto& [name, value] : options) {
    if (!is_integer.contains(name)) {
      throw Error({.code = code::kInvalidOption,
                   .message = fmt::format("there is no project option '{}'", Printable(name)),
                   .hint = fmt::format("there are {}", fmt::join(names, ", "))});
    }
    if (value.empty() || (is_integer[name] && (value.size() > 12 || !HasOnly(value, isdigit))) ||
        (name == "serial_number" && !IsPlainSerialNumber(value))) {
      Fail(code::kInvalidOption, "'{}' is no value for the option {}", Printable(value), name);
    }
  }
}

}  // namespace ingot
