#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/diagnostic.h"
#include "support/file_sink.h"
#include "support/files.h"

// External back ends: vendors' compilers, each behind a program that the operator installs.
// docs/npus.md specifies what such a program is given and must do.
namespace ingot {

namespace cache {
class Executor;
}

struct BackendSettings {
  Path folder;  // Has a folder per back end, named as --emit names it. May be empty.
  std::chrono::seconds timeout{7200};
  int64_t memory_limit = int64_t{64} << 30;  // Of address space.
  int64_t output_limit = int64_t{32} << 30;
  cache::Executor* executor = nullptr;  // Tried first, if it is trusted with models.
};

struct BackendJob {
  std::string name;     // Starts the name of every file that the back end may make.
  std::string request;  // The JSON that it is given.
  // Writes the files that the request names.
  std::function<void(const Path& folder)> prepare;
  // Called several times a second with the latest progress. Throws to cancel.
  std::function<void(std::string_view stage)> checkpoint;
};

struct BackendResult {
  std::vector<Diagnostic> diagnostics;  // Warnings and notes.
  std::string report = "{}";            // JSON, for the model's report.
};

class Backend {
 public:
  // Nothing if `kind` is not installed.
  static std::optional<Backend> Find(const BackendSettings& settings, const std::string& kind);
  static std::vector<std::string> Installed(const BackendSettings& settings);

  // For cache keys. Reads two small files, and starts no process.
  std::string Identity() const;

  // Runs the program in a new folder and copies what it made to `sink`. Any failure throws, with
  // the program's own diagnostics if it gave any, and with its log.
  BackendResult Run(const BackendJob& job, FileSink& sink) const;

 private:
  Backend(BackendSettings settings, std::string kind)
      : settings_(std::move(settings)), kind_(std::move(kind)) {}

  Path File(const char* name) const { return settings_.folder / kind_ / name; }
  // Nothing unless it succeeds there. Its files are then in the folder's "out".
  std::optional<BackendResult> RunOnExecutor(const BackendJob& job, const Path& folder) const;
  void CopyOutputs(const Path& folder, const std::string& name, FileSink& sink) const;

  BackendSettings settings_;
  std::string kind_;
};

}  // namespace ingot
