#pragma once

// Telling people, scripts and build systems what a compile did.

#include <string>
#include <vector>

#include "client/cli/compile_client.h"
#include "client/cli/compile_flags.h"
#include "client/cli/subcommand.h"

namespace ingot::cli {

// Adds the report's fields and the call's costs to the context's result.
void AddOutcomeToResult(Context& context, const CompileOutcome& outcome);

// One line: RAM, flash and cache reuse. `outcome` must be a success.
std::string Summarize(const CompileOutcome& outcome);

// Reports diagnostics, any explanation and the summary, and fills the context's result.
ExitStatus PresentOutcome(Context& context, const CompileOutcome& outcome);
// The same for each outcome, as an item of the result's list "results".
ExitStatus PresentOutcomeList(Context& context, const std::vector<CompileOutcome>& outcomes);
// As the first for one outcome, and as the second for several.
ExitStatus PresentOutcomes(Context& context, const std::vector<CompileOutcome>& outcomes);

// --explain, --depfile and --stamp.
class ReportFlags {
 public:
  void Define(Flags& flags);
  // Makes the job ask for what these flags need. It must not outlive this object.
  void Prepare(CompileJob& job) const;
  // Notes a successful job's outputs, and the files that it read.
  void AddJob(const std::vector<CompileOutcome>& outcomes, const LocalFiles& files);
  void AddInput(const Path& path) { inputs_.push_back(path); }
  // Writes the files that were asked for, and forgets the jobs.
  void Write(const OwnFiles& own_files);

 private:
  bool explain_ = false;
  Path depfile_;
  Path stamp_;
  std::vector<Path> outputs_;
  std::vector<Path> inputs_;
};

// What `ingot compile` and `ingot watch` take: a model, its options and where its files go.
struct FolderCompileFlags {
  void Define(Flags& flags);
  CompileJob Job() const;

  Path output_dir = ".";
  CompileFlags compile;
  ReportFlags reports;
};

}  // namespace ingot::cli
