#pragma once

// The options of every subcommand that compiles.
//
// A new option is a field of CompileOptions in compiler.proto, a flag in compile_flags.cc, and a
// line in daemon/requests/options.cc. The cache key, ingot.toml and the Python package follow by
// themselves. The daemon runs these definitions too, so they reach files only through `tree`.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/commands/job.h"
#include "client/commands/quantize_flags.h"
#include "support/flags/flags.h"

namespace ingot::cli {

// The best target that this machine's CPU runs.
std::string HostTarget();

class CompileFlags {
 public:
  // Adds the MODEL argument and the options. This object must then stay where it is.
  void Define(Flags& flags);
  // The options alone, for a model that is named elsewhere.
  void DefineOptions(Flags& flags);

  // For a model that is compiled already: throws a usage Error if another option was given.
  void RefuseOptionsBut(const std::vector<std::string_view>& used) const;

  // Throws a usage Error if picture flags were given, and the compile has no use for them.
  void CheckPictureFlags() const;

  // The job for the last --target, with its outputs in `output_dir` unless that is empty.
  CompileJob Job(const Path& output_dir) const;
  // The job for every --target. If there are several, each gets a folder in `output_dir`.
  CompileJob JobForAllTargets(const Path& output_dir, bool always_subfolders = false) const;

  // As given, or else from the model's file name.
  std::string name() const;

  // What the command does with the compile, which decides the flags that have an effect.
  enum class Use { kFiles, kReport, kRun };
  Use use = Use::kFiles;

  // The machine on which the flags were typed.
  const FileTree* tree = &FileTree::Local();
  std::string host_target = HostTarget();

  Path model;
  std::vector<std::string> targets;  // As typed.
  v1::CompileOptions options;        // Without target and files.
  std::map<std::string, Path> bindings;
  Path preprocess;
  Path tuning_log;
  Path update_of;
  QuantizeFlags quantize;
  Path runtime;

 private:
  // A warning for each other flag that was given in vain.
  std::vector<Diagnostic> IdleFlags() const;

  std::vector<std::string> given_;  // By long name.
};

}  // namespace ingot::cli
