#include "daemon/requests/library/known_toolchain.h"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <utility>

#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/locations.h"
#include "support/text.h"

namespace ingot {
namespace {

constexpr int64_t kCompilerMemory = int64_t{16} << 30;
constexpr auto kCompilerAnswerTime = std::chrono::minutes(1);

constexpr char kLibraryHeaders[] =
    "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n";

std::vector<std::string> PlanArguments() {
  return {"-###", "-pipe", "-c", "-x", "c", "/dev/null", "-o", "plan.o"};
}

template <typename Words>
std::string ShellLineOf(const Words& words) {
  std::string line;
  for (const auto& word : words) line += ShellQuoted(std::string(word)) + " ";
  return line;
}

// What the compiler's driver would run: its version, and its commands, which are indented. Each of
// their words is on a line of its own, after a tab; the names of scratch files are left out.
std::string PlanOfCompiler(const Toolchain& toolchain) {
  Command command = CompilerCommand(toolchain, PlanArguments());
  command.directory = "/";
  const ProcessResult answer = RunProcess(command, {.timeout = kCompilerAnswerTime});
  if (!answer.ok()) {
    throw Error({.code = code::kToolFailed,
                 .message = fmt::format("{} {}", Printable(toolchain.name), answer.Describe()),
                 .notes = answer.LogLines()});
  }
  const std::string scratch = SystemTempFolder() / "";
  const std::string text = answer.log + answer.output;
  std::string plan;
  for (const std::string_view line : SplitLines(text)) {
    if (!line.starts_with(' ')) {
      plan.append(line) += '\n';
      continue;
    }
    std::istringstream words{std::string(line)};
    bool is_program = true;
    for (std::string word; words >> std::quoted(word); is_program = false) {
      if (is_program) word = FindProgram(word).value_or(word);
      if (!word.starts_with(scratch) || !word.ends_with(".s")) plan += '\t' + word + '\n';
    }
  }
  return plan;
}

// The regular files that follow one of `marks` at the start of a line of `text`.
std::vector<Path> FilesAfterMarks(std::string_view text,
                                  std::initializer_list<std::string_view> marks) {
  std::vector<Path> files;
  for (const std::string_view line : SplitLines(text)) {
    for (const std::string_view mark : marks) {
      if (!line.starts_with(mark)) continue;
      const Path file = line.substr(mark.size());
      std::error_code ignored;
      if (file.is_absolute() && is_regular_file(file, ignored)) files.push_back(file);
    }
  }
  return files;
}

bool IsElfProgram(const Path& path) {
  std::string magic(4, '\0');
  ReadAt(OpenForReading(path), path, 0, magic.data(), magic.size());
  return magic == "\177ELF";
}

}  // namespace

Command CompilerCommand(const Toolchain& toolchain, const std::vector<std::string>& arguments) {
  Command command{.argv = {toolchain.compiler}, .memory_limit = kCompilerMemory};
  command.argv.insert(command.argv.end(), toolchain.flags.begin(), toolchain.flags.end());
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

KnownToolchain::KnownToolchain(Toolchain toolchain) : toolchain_(std::move(toolchain)) {
  const Path& compiler = toolchain_.compiler;
  files_[compiler] = FileIdentity(compiler);
  plan_ = PlanOfCompiler(toolchain_);
  Hasher hasher;
  hasher.Field(plan_);
  parts_ = FilesAfterMarks(
      plan_, {"\t", "\t-fplugin=", "COLLECT_GCC=", "Reading specs from ", "Configuration file: "});
  const auto is_compiler = [&](const Path& part) { return equivalent(part, compiler); };
  is_wrapper_ = !IsElfProgram(compiler) || std::ranges::none_of(parts_, is_compiler);
  parts_.push_back(compiler);
  for (const Path& part : parts_) {
    files_.emplace(part, FileIdentity(part));
    ReadPieces(OpenForReading(part), part, 0, UINT64_MAX,
               [&](std::string_view piece) { hasher.Update(piece); });
  }

  const ProcessResult headers =
      RunProcess(CompilerCommand(toolchain_, {"-E", "-P", "-dD", "-H", "-x", "c", "-"}),
                 {.timeout = kCompilerAnswerTime}, kLibraryHeaders);
  hasher.Field(headers.output);
  // -H lists each after a dot for every level of inclusion.
  for (const std::string_view line : SplitLines(headers.log)) {
    const size_t start = line.find(". /");
    if (start != std::string_view::npos) {
      files_.emplace(line.substr(start + 2), FileIdentity(line.substr(start + 2)));
    }
  }
  identity_ = hasher.Finish().Hex();
}

bool KnownToolchain::IsCurrent() const {
  const auto is_same = [](const auto& file) { return FileIdentity(file.first) == file.second; };
  return std::ranges::all_of(files_, is_same) &&
         (!is_wrapper_ || PlanOfCompiler(toolchain_) == plan_);
}

std::string KnownToolchain::ScriptFor(const std::vector<std::string>& arguments) const {
  const auto line = [&](const std::vector<std::string>& words) {
    return ShellLineOf(CompilerCommand(toolchain_, words).argv);
  };
  std::call_once(surveyed_, [&] {
    const std::string survey =
        fmt::format("(cd / && {}&& printf %s {} | {}&& cksum {}) 2>&1 | cksum",
                    line(PlanArguments()), ShellQuoted(kLibraryHeaders),
                    line({"-E", "-P", "-dD", "-x", "c", "-"}), ShellLineOf(parts_));
    const std::string ours = RunTool({{"/bin/sh", "-c", survey}}, {.timeout = kCompilerAnswerTime});
    check_ =
        fmt::format("[ \"$( {})\" = {} ]", survey, ShellQuoted(ours.substr(0, ours.find('\n'))));
  });
  return check_ + " && " + line(arguments);
}

void KnownToolchain::CheckCurrent() const {
  if (IsCurrent()) return;
  Fail(code::kUnavailable, "the C compiler '{}' changed while it was in use", toolchain_.name);
}

}  // namespace ingot
