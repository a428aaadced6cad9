#pragma once

#include <set>
#include <string>
#include <vector>

#include "client/commands/compile_flags.h"
#include "client/commands/console.h"

namespace ingot::cli {

// `ingot compile`, `inspect`, `watch` or `build`: all that it means and says, without what it does.
// Whoever runs it takes its jobs to a daemon, presents each, and writes its side files.
class CompilingCommand {
 public:
  enum class Kind { kCompile, kInspect, kWatch, kBuild };
  struct Name {
    const char* word;
    const char* summary;
  };
  // By kind.
  static constexpr Name kNames[] = {
      {"compile", "Compile a model to C"},
      {"inspect", "Show a model's layers: shapes, MACs, RAM and flash"},
      {"watch", "Compile a model again whenever it changes"},
      {"build", "Compile the models, targets and shapes of an ingot.toml"}};

  // `blank` has no flag set, and says on which machine the command was typed.
  explicit CompilingCommand(Kind kind, CompileFlags blank = {})
      : kind_(kind), compile_(std::move(blank)) {}

  // This object must then stay where it is.
  void Define(Flags& flags);
  // What errors are about, until there is a job.
  const Path& subject() const { return compile_.model; }
  // A refused job does not stop the others, so that one call shows every problem.
  std::vector<CompileJob> Jobs();

  // `read` are the files that the job read.
  ExitStatus Present(Console& console, const std::vector<CompileOutcome>& outcomes,
                     const std::vector<Path>& read);
  // After the last job, with the worst of their statuses.
  void Finish(Console& console, ExitStatus status) const;

  // Each path is empty unless it was asked for. The files are written if all jobs succeed.
  const Path& manifest() const { return manifest_; }
  const Path& stamp() const { return stamp_; }
  const Path& depfile() const { return depfile_; }
  const Path& page() const { return page_; }
  // Of the jobs that were presented since the last call. The arguments are FormatDepfile's.
  std::string TakeDepfileText(const Path& anchor, bool for_make);
  const std::string& page_text() const { return page_text_; }

 private:
  void NoteScratch(const CompileOutcome& outcome);
  ExitStatus PresentLayers(Console& console, const std::vector<CompileOutcome>& outcomes);

  const Kind kind_;
  CompileFlags compile_;
  Path manifest_, output_dir_, stamp_, depfile_, page_;
  bool explain_ = false;

  std::vector<Path> outputs_;
  std::set<Path> inputs_;
  std::map<std::string, int64_t> shared_scratch_;  // By target.
  std::string page_text_;
};

}  // namespace ingot::cli
