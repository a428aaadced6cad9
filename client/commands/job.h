#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingot/v1/compiler.pb.h"
#include "support/diagnostic.h"
#include "support/own_files.h"

namespace ingot::cli {

// Names the files of a request.
class JobFiles {
 public:
  virtual ~JobFiles() = default;

  // Throws if the file cannot be read.
  virtual v1::File Add(const Path& path) = 0;
  // Notes a folder or a list that decides which files those are.
  virtual void DependOn(const Path& path) = 0;
};

// One model, for one or more targets.
struct CompileJob {
  struct Target {
    v1::CompileOptions options;
    Path output_dir;  // If empty, no output is fetched.
  };

  Path model;
  std::vector<Target> targets;
  v1::Details details;
  std::optional<v1::TuningSettings> tune;
  bool for_farm = false;  // A worker will run the build.
  bool has_default_name = false;
  std::vector<Diagnostic> warnings;  // About its flags.
  // Throws if the command's further outputs cannot be written. Called before any output is.
  std::function<void(const OwnFiles&)> check_outputs;
  // Names the job's other files in a target's options. Called anew for each attempt, so that it
  // sees them as they are then.
  std::function<void(JobFiles&, v1::CompileOptions&)> add_files;
};

// What came of one target.
struct CompileOutcome {
  std::string name;
  std::string target;
  Path output_dir;
  v1::CompileResult result;
  std::vector<std::string> changed;  // The outputs that were written.
  // On the wire since the job's last outcome, manifests and all.
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
};

}  // namespace ingot::cli
