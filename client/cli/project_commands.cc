#include <unistd.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "client/cli/device_flags.h"
#include "client/cli/input_arguments.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommand.h"
#include "client/commands/compile_report.h"
#include "devices/project/api_client.h"
#include "devices/project/api_server.h"
#include "devices/project/archive.h"
#include "devices/project/firmware_files.h"
#include "devices/project/template.h"

namespace ingot::cli {
namespace {

class ProjectCreateCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("DIR", "", "The project's folder: new, empty, or an earlier project", &folder_)
        .Required();
    flags
        .Add("--model", "MODEL", "A TFLite or ONNX file, or an archive from --emit mlf",
             &compile_.model)
        .Required();
    flags.Add("--board", "BOARD", "One from 'ingot project templates' (default: host)",
              [this](const std::string& board) { options_["board"] = board; });
    flags.Choice("--platform", ProjectTemplate::BuiltInPlatforms(), "(default: bare)", &platform_);
    flags.Add("--standalone", "", "Make firmware that runs the model with no host attached",
              [this](const std::string&) { options_["project_type"] = "standalone"; });
    flags.Add("--input", "[NAME=]FILE_OR_VALUES...",
              "What standalone firmware runs on (default: zeros)", &inputs_);
    flags.Add("--template", "DIR", "Your own template, or one that serves microTVM's Project API",
              &template_folder_);
    DefineProjectOptions(flags, options_);
    compile_.use = CompileFlags::Use::kRun;
    compile_.DefineOptions(flags);
  }

  ExitStatus Run(Context& context) override {
    context.set_subject(compile_.model);
    if (!inputs_.empty() && Option("project_type") != "standalone") {
      Fail(kUsageError, "--input goes with --standalone; other firmware gets inputs from the host");
    }
    if (template_folder_.empty()) {
      CreateFrom(context, ProjectTemplate::BuiltIn(platform_));
    } else if (exists(template_folder_ / kTemplateManifest) ||
               !ServesProjectApi(template_folder_)) {
      CreateFrom(context, ProjectTemplate::FromFolder(template_folder_));
    } else {
      CreateThroughApi(context);
    }
    context.result()["project"] = folder_.string();
    context.Say(
        fmt::format("made the project; next: ingot project build {}", Printable(folder_.string())));
    return kDone;
  }

 private:
  std::string Option(const std::string& name) const {
    return options_.contains(name) ? options_.at(name) : "";
  }

  // Compiles into `output_`, for `board_target` unless the user chose a target.
  CompileOutcome Compile(Context& context, const std::string& board_target) {
    if (compile_.targets.empty()) compile_.targets = {board_target};
    if (compile_.options.weights().empty()) compile_.options.set_weights("c");
    CompileOutcome outcome = CompileOrThrow(context, compile_.Job(output_->path()));
    outcome.output_dir.clear();
    return outcome;
  }

  static void Announce(Context& context, const CompileOutcome& outcome) {
    AddOutcomeToResult(context, outcome);
    context.Say(Summarize(outcome));
  }

  // Within what the board's firmware leaves for a model, unless the user set the limits.
  CompiledModel CompileToFit(Context& context, const BoardRecipe& board) {
    v1::CompileOptions& options = compile_.options;
    const int64_t room = options.ram_limit() == 0 ? board.ram_limit : 0;
    if (room > 0) options.set_ram_limit(room);
    if (options.flash_limit() == 0) options.set_flash_limit(board.flash_limit);
    CompileOutcome outcome = Compile(context, board.target);
    CompiledModel model = CompiledModel::Load(output_->path(), compile_.name());
    const int64_t overhead = Option("project_type") == "standalone" ? 0 : HostDrivenOverhead(model);
    if (room > 0 && model.arena_bytes + overhead > room) {
      options.set_ram_limit(std::max<int64_t>(room - overhead, 1));
      try {
        outcome = Compile(context, board.target);
      } catch (const Error& error) {
        Diagnostic diagnostic = error.diagnostic();
        if (diagnostic.code != code::kDoesNotFit) throw;
        diagnostic.notes.push_back(fmt::format(
            "the board has {} bytes for a model, and host-driven firmware takes {} to copy inputs",
            room, overhead));
        diagnostic.hint = "--standalone firmware keeps no such copy";
        throw Error(std::move(diagnostic));
      }
      model = CompiledModel::Load(output_->path(), compile_.name());
    }
    Announce(context, outcome);
    return model;
  }

  Path Archive(Context& context, const std::string& board_target) {
    if (IsTarArchive(compile_.model)) {
      compile_.RefuseOptionsBut({"--runtime"});
      return compile_.model;
    }
    compile_.options.add_emit("mlf");
    Announce(context, Compile(context, board_target));
    return *output_ / (compile_.name() + ".tar");
  }

  void CreateFrom(Context& context, const ProjectTemplate& source) {
    CheckProjectOptions(options_);
    const BoardRecipe& board = source.Board(Option("board"));
    output_.emplace();
    std::optional<UnpackedArchive> archive;
    ProjectContents contents;
    if (IsTarArchive(compile_.model) || compile_.options.executor() == "graph") {
      contents = archive.emplace(Archive(context, board.target)).contents();
    } else {
      contents.models = {CompileToFit(context, board)};
    }
    contents.options = options_;
    contents.sample_inputs =
        ReadInputArguments(context, contents.models[0], inputs_, compile_).tensors;
    source.Generate(folder_, contents);
  }

  void CreateThroughApi(Context& context) {
    if (compile_.runtime.empty()) {
      throw Error({.code = kUsageError,
                   .message = "a microTVM template needs TVM's C runtime",
                   .hint = "name its `standalone_crt` folder with --runtime DIR"});
    }
    if (!inputs_.empty()) Fail(kUsageError, "a microTVM template takes no --input");
    compile_.CheckPictureFlags();
    output_.emplace();
    const Path runtime = std::exchange(compile_.runtime, {});
    const Path archive = Archive(context, Option("board").empty() ? "c" : Option("board"));
    GenerateApiProject(template_folder_, archive, runtime, folder_, options_);
  }

  Path folder_;
  CompileFlags compile_;
  std::string platform_ = "bare";
  Path template_folder_;
  ProjectOptions options_;
  std::vector<std::string> inputs_;
  std::optional<TempDir> output_;
};

class ProjectStepCommand final : public Subcommand {
 public:
  ProjectStepCommand(std::string (Project::*step)(), const char* doing, const char* done)
      : step_(step), doing_(doing), done_(done) {}

  void Define(Flags& flags) override {
    flags.Add("DIR", "", "The project's folder", &folder_).Required();
    DefineProjectOptions(flags, options_);
    flags.Switch("-v,--verbose", "Show all that the tools print", &verbose_);
  }

  ExitStatus Run(Context& context) override {
    context.set_subject(folder_);
    const std::unique_ptr<Project> project = OpenProject(folder_, options_, CancelOnSignal());
    context.ShowProgress(doing_);
    const std::string log = (*project.*step_)();
    context.result()["log"] = log;
    if (verbose_) context.Say(log);
    context.Say(fmt::format("{} {}", done_, Printable(folder_.string())));
    return kDone;
  }

 private:
  std::string (Project::*step_)();
  const char* doing_;
  const char* done_;
  Path folder_;
  ProjectOptions options_;
  bool verbose_ = false;
};

class ProjectTemplatesCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    flags.Add("-o,--output", "DIR", "Write each there, to be edited or served to TVM's client",
              &folder_);
  }

  ExitStatus Run(Context& context) override {
    std::vector<std::vector<std::string>> rows = {{"platform", "board", "target", "runs on"}};
    for (const std::string& platform : ProjectTemplate::BuiltInPlatforms()) {
      const ProjectTemplate source = ProjectTemplate::BuiltIn(platform);
      if (!folder_.empty()) source.Export(folder_ / platform);
      for (const std::string& board : source.boards()) {
        const BoardRecipe& recipe = source.Board(board);
        const char* place = !recipe.program.empty()    ? "this machine"
                            : !recipe.emulator.empty() ? "QEMU"
                                                       : "hardware";
        rows.push_back({platform, board, recipe.target, place});
        context.result()["boards"].push_back(
            {{"platform", platform}, {"board", board}, {"target", recipe.target}});
      }
    }
    context.Print(FormatTable("llll", rows));
    return kDone;
  }

 private:
  Path folder_;
};

class ProjectServeCommand final : public Subcommand {
 public:
  void Define(Flags& flags) override {
    const auto descriptor = [](int* fd) {
      return
          [fd](const std::string& text) { *fd = static_cast<int>(IntegerFlag(text, 0, 1 << 20)); };
    };
    flags.Add("DIR", "", "A template or a project", &folder_).Required();
    flags.Add("--read-fd", "FD", "Where requests arrive (default: 0)", descriptor(&read_fd_));
    flags.Add("--write-fd", "FD", "Where answers go (default: 1)", descriptor(&write_fd_));
    flags.Add("--debug", "", "Accepted because TVM's client may pass it",
              [](const std::string&) {});
  }

  ExitStatus Run(Context& /*context*/) override {
    DescriptorStream client(dup(read_fd_), dup(write_fd_));
    ServeProjectApi(folder_, client);
    return kDone;
  }

 private:
  Path folder_;
  int read_fd_ = STDIN_FILENO;
  int write_fd_ = STDOUT_FILENO;
};

}  // namespace

std::unique_ptr<Subcommand> MakeProjectCreate() { return std::make_unique<ProjectCreateCommand>(); }

std::unique_ptr<Subcommand> MakeProjectBuild() {
  return std::make_unique<ProjectStepCommand>(&Project::Build, "building", "built");
}

std::unique_ptr<Subcommand> MakeProjectFlash() {
  return std::make_unique<ProjectStepCommand>(&Project::Flash, "flashing", "ready to run:");
}

std::unique_ptr<Subcommand> MakeProjectTemplates() {
  return std::make_unique<ProjectTemplatesCommand>();
}

std::unique_ptr<Subcommand> MakeProjectServe() { return std::make_unique<ProjectServeCommand>(); }

}  // namespace ingot::cli
