#include "client/commands/served.h"

#include <algorithm>
#include <list>
#include <nlohmann/json.hpp>

#include "client/commands/compiling.h"
#include "support/text.h"
#include "wire/convert.h"

namespace ingot::cli {
namespace {

constexpr int kMostArguments = 10'000;

// The client's files, as far as it has described them. It notes what else was asked for.
class DescribedTree final : public FileTree {
 public:
  explicit DescribedTree(const v1::CommandRequest& request) : request_(request) {}

  Kind KindOf(const Path& path) const override {
    const v1::PathFacts& facts = FactsOf(path);
    return facts.is_folder() ? Kind::kFolder : facts.is_file() ? Kind::kFile : Kind::kMissing;
  }

  std::vector<Path> Entries(const Path& folder) const override {
    std::vector<Path> entries;
    for (const std::string& name : FactsOf(folder).entries()) {
      if (IsPlainRelativePath(name)) entries.push_back(folder / name);
    }
    return entries;
  }

  std::string Text(const Path& file) const override {
    const v1::PathFacts& facts = FactsOf(file);
    if (facts.has_text()) return DecodeText(facts.text(), file.string());
    if (facts.is_file() || !request_.paths().contains(file.string())) wanted_texts.insert(file);
    FailOnFile("read", file, ENOENT);
  }

  mutable std::set<std::string> wanted, wanted_texts;

 private:
  const v1::PathFacts& FactsOf(const Path& path) const {
    const auto found = request_.paths().find(path.string());
    if (found != request_.paths().end()) return found->second;
    wanted.insert(path);
    return v1::PathFacts::default_instance();
  }

  const v1::CommandRequest& request_;
};

class PlannedFiles final : public JobFiles {
 public:
  explicit PlannedFiles(v1::PlannedJob& job) : job_(job) {}

  v1::File Add(const Path& path) override {
    v1::File file;
    file.set_content(path.string());
    return file;
  }
  void DependOn(const Path& path) override { job_.add_depends_on(Printable(path.string())); }

 private:
  v1::PlannedJob& job_;
};

// A client's command, read as the program would read it.
class ServedCommand final : public Console {
 public:
  explicit ServedCommand(const v1::CommandRequest& request)
      : Console(request.colour()), tree(request), request_(request) {
    blank_.tree = &tree;
    blank_.host_target = request.host_target();
  }

  // Nothing if there is nothing to run: `said` then has help, or the mistake.
  std::optional<std::vector<CompileJob>> Jobs() {
    const std::vector<std::string> arguments(request_.arguments().begin(),
                                             request_.arguments().end());
    try {
      if (request_.arguments_size() > kMostArguments) {
        Fail(code::kOverLimit, "a command has at most {} arguments", kMostArguments);
      }
      std::string help;
      const auto parsed = ParseArguments("ingot", Syntax(), arguments, help);
      said.set_standard_output(help);
      if (!parsed) return std::nullopt;
      if (request_.only_options()) return std::vector{blank_.JobForAllTargets(".")};
      kind = static_cast<CompilingCommand::Kind>(parsed->index - 1);
      command = &*std::next(commands_.begin(), static_cast<int>(kind));
      set_subject(command->subject());
      return command->Jobs();
    } catch (const std::exception&) {
      Refuse();
      return std::nullopt;
    }
  }

  // Answers with the exception that is being handled.
  void Refuse() {
    set_wants_json(std::ranges::count(request_.arguments(), "--json") > 0);
    wire::AddDiagnostics(wire::CurrentError().diagnostics(), *said.mutable_diagnostics());
    said.set_exit_status(ReportCurrentError());
    FlushResult();
  }

  DescribedTree tree;
  CompilingCommand::Kind kind = CompilingCommand::Kind::kCompile;
  CompilingCommand* command = nullptr;  // Null with `only_options`.
  v1::Presentation said;

 private:
  std::vector<CommandSyntax> Syntax() {
    std::vector<CommandSyntax> syntax = {{"", "Compile TFLite and ONNX models on an Ingot daemon"}};
    if (request_.only_options()) {
      blank_.Define(syntax[0].flags);
      return syntax;
    }
    for (const auto& [word, summary] : CompilingCommand::kNames) {
      Flags& flags = syntax.emplace_back(CommandSyntax{word, summary}).flags;
      commands_.emplace_back(static_cast<CompilingCommand::Kind>(commands_.size()), blank_)
          .Define(flags);
    }
    for (CommandSyntax& each : syntax) DefineJsonFlag(each.flags);
    return syntax;
  }

  void Write(Channel channel, std::string_view text) override {
    (channel == Channel::kOutput ? said.mutable_standard_output() : said.mutable_standard_error())
        ->append(text);
  }

  const v1::CommandRequest& request_;
  CompileFlags blank_;
  std::list<CompilingCommand> commands_;
};

void PlanJob(const CompileJob& job, v1::PlannedJob& planned) {
  planned.set_model(job.model.string());
  planned.set_has_default_name(job.has_default_name);
  wire::AddDiagnostics(job.warnings, *planned.mutable_warnings());
  PlannedFiles files(planned);
  v1::CompileRequest& request = *planned.mutable_request();
  *request.mutable_model() = files.Add(job.model);
  *request.mutable_details() = job.details;
  for (const CompileJob::Target& target : job.targets) {
    job.add_files(files, *request.add_options() = target.options);
    planned.add_output_dirs(target.output_dir.string());
  }
}

ExitStatus PresentJob(ServedCommand& served, const CompileJob& job,
                      const v1::FinishedJob& finished) {
  if (!finished.errors().empty()) throw Error(wire::DiagnosticsOf(finished.errors()));
  if (finished.outcomes_size() != job.targets.size()) {
    Fail(wire::kProtocolError, "a job needs one outcome for each of its targets");
  }
  std::vector<CompileOutcome> outcomes;
  for (const v1::FinishedJob::Outcome& given : finished.outcomes()) {
    const CompileJob::Target& target = job.targets[outcomes.size()];
    outcomes.push_back({target.options.name(),
                        target.options.target(),
                        target.output_dir,
                        given.result(),
                        {given.changed_files().begin(), given.changed_files().end()},
                        given.uploaded_bytes(),
                        given.downloaded_bytes()});
  }
  return served.command->Present(served, outcomes,
                                 {finished.files_read().begin(), finished.files_read().end()});
}

}  // namespace

v1::CommandPlan PlanCommand(const v1::CommandRequest& request) {
  ServedCommand served(request);
  v1::CommandPlan plan;
  try {
    for (const CompileJob& job : served.Jobs().value_or(std::vector<CompileJob>())) {
      PlanJob(job, *plan.add_jobs());
    }
  } catch (const Error&) {
    served.Refuse();
    plan.clear_jobs();
  }
  const DescribedTree& tree = served.tree;
  if (!tree.wanted.empty() || !tree.wanted_texts.empty()) {
    plan.Clear();
    plan.mutable_wanted()->Assign(tree.wanted.begin(), tree.wanted.end());
    plan.mutable_wanted_texts()->Assign(tree.wanted_texts.begin(), tree.wanted_texts.end());
  } else if (plan.jobs().empty()) {
    *plan.mutable_answer() = served.said;
  } else if (const CompilingCommand* command = served.command) {
    plan.set_watch(served.kind == CompilingCommand::Kind::kWatch);
    plan.set_manifest(command->manifest().string());
    plan.set_stamp(command->stamp().string());
    plan.set_depfile(command->depfile().string());
    plan.set_page(command->page().string());
  }
  return plan;
}

v1::Presentation PresentCommand(const v1::PresentRequest& request) {
  ServedCommand served(request.command());
  const std::optional<std::vector<CompileJob>> jobs = served.Jobs();
  if (!jobs || served.command == nullptr) return served.said;
  if (request.version() > 0) served.result()["version"] = request.version();
  ExitStatus status = kDone;
  for (int i = 0; i < request.jobs_size() && i < std::ssize(*jobs); ++i) {
    const CompileJob& job = (*jobs)[i];
    served.set_subject(job.model);
    served.Report(job.warnings);
    try {
      status = std::max(status, PresentJob(served, job, request.jobs(i)));
    } catch (const std::exception&) {
      status = std::max(status, served.ReportCurrentError());
    }
  }
  served.command->Finish(served, status);
  served.FlushResult();
  served.said.set_exit_status(status);
  served.said.set_page_text(served.command->page_text());
  served.said.set_depfile_text(
      served.command->TakeDepfileText(request.anchor(), request.for_make()));
  return served.said;
}

}  // namespace ingot::cli
