#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "devices/project/project.h"

namespace ingot {

// What a template says about one board. A project keeps a copy, and so needs no template later.
struct BoardRecipe {
  // A command is a list of runs of arguments. A run that is optional is left out unless every
  // @variable@ in it has a value.
  struct Arguments {
    std::vector<std::string> words;
    bool optional = false;
  };
  using CommandLine = std::vector<Arguments>;

  // From a JSON object. Throws `invalid-input`, naming `source`.
  static BoardRecipe Parse(std::string_view json, std::string_view source);

  std::string json;  // What it was parsed from.
  std::string target;
  int64_t ram_limit = 0, flash_limit = 0;  // What is left for a model; zero if unknown.
  std::vector<std::string> folders;  // Of the template, copied into the project in this order.
  ProjectOptions variables;
  CommandLine build;
  CommandLine flash;
  // The firmware is reached through the first of these that is set, or else a serial port.
  CommandLine program;
  CommandLine emulator;
  std::string usb_id;  // Finds that port.
};

std::vector<std::string> Expand(const BoardRecipe::CommandLine& command,
                                const ProjectOptions& variables);

// An option that Ingot's templates take.
struct ProjectOptionInfo {
  std::string name;
  std::vector<std::string> methods;  // The Project API's methods that use it.
  std::string help;
  bool is_integer = false;
};
const std::vector<ProjectOptionInfo>& KnownProjectOptions();
// Throws `invalid-option` for an unknown name, or a value that is not safe to pass to a tool.
void CheckProjectOptions(const ProjectOptions& options);
// Whether it can go into a script of OpenOCD's as it is.
bool IsPlainSerialNumber(std::string_view text);

inline constexpr char kProjectManifest[] = "ingot-project.json";
inline constexpr char kTemplateManifest[] = "template.json";
inline constexpr char kApiLaunchScript[] = "launch_microtvm_api_server.sh";
inline constexpr char kApiServerScript[] = "microtvm_api_server.py";
inline constexpr int kProjectFormatVersion = 1;

}  // namespace ingot
