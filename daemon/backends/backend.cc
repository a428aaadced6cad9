#include "daemon/backends/backend.h"

#include <algorithm>

#include "cache/remote/executor.h"
#include "daemon/backends/events.h"
#include "support/digest.h"
#include "support/process.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostLogLines = 1000;
constexpr size_t kMostOutputFiles = 256;
constexpr auto kPollInterval = std::chrono::milliseconds(100);

bool IsError(const Diagnostic& diagnostic) { return diagnostic.severity == Severity::kError; }

// What a running program has written; files may come and go meanwhile.
int64_t BytesIn(const Path& folder) {
  std::error_code error;
  int64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const auto size = entry.file_size(error);
    if (!error) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

}  // namespace

std::optional<Backend> Backend::Find(const BackendSettings& settings, const std::string& kind) {
  // Clients choose `kind`, so it is looked up among the names, never joined to a path.
  const std::vector<std::string> installed = Installed(settings);
  if (std::find(installed.begin(), installed.end(), kind) == installed.end()) return std::nullopt;
  return Backend(settings, kind);
}

std::vector<std::string> Backend::Installed(const BackendSettings& settings) {
  std::vector<std::string> kinds;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(settings.folder, error)) {
    if (exists(entry.path() / "backend", error) && exists(entry.path() / "version", error)) {
      kinds.push_back(entry.path().filename());
    }
  }
  std::sort(kinds.begin(), kinds.end());
  return kinds;
}

std::string Backend::Identity() const {
  Hasher hasher;
  for (const char* name : {"backend", "version"}) hasher.Field(ReadFile(File(name)));
  return hasher.Finish().Hex();
}

BackendResult Backend::Run(const BackendJob& job, FileSink& sink) const {
  const TempDir folder;
  MakeDirectories(folder / "out");
  WriteFile(folder / "request.json", job.request);
  job.prepare(folder.path());
  if (std::optional<BackendResult> result = RunOnExecutor(job, folder.path())) {
    CopyOutputs(folder / "out", job.name, sink);
    return std::move(*result);
  }

  Process process({.argv = {File("backend"), "request.json"},
                   .directory = folder.path(),
                   .environment = {{"HOME", folder.path()}, {"TMPDIR", folder.path()}},
                   .memory_limit = settings_.memory_limit,
                   .side_channel = true});
  const Deadline deadline = DeadlineAfter(settings_.timeout);
  BackendEvents events;
  std::string fault;
  for (bool open = true;
       fault.empty() && (open || !process.AwaitEnd(DeadlineAfter(kPollInterval)));) {
    job.checkpoint(fmt::format("{}: {}", kind_, Printable(events.progress().substr(0, 200))));
    try {
      const std::optional<std::string> bytes =
          open ? process.Read(1 << 16, DeadlineAfter(kPollInterval)) : std::nullopt;
      open = bytes.has_value();
      if (open) events.Add(*bytes);
    } catch (const Error& error) {
      fault = error.what();
    }
    if (std::chrono::steady_clock::now() > deadline) {
      fault = fmt::format("it ran for more than {} seconds (the daemon's --backend-timeout)",
                          settings_.timeout.count());
    } else if (BytesIn(folder / "out") > settings_.output_limit) {
      fault = fmt::format("it wrote more than {} bytes", settings_.output_limit);
    }
  }
  if (!fault.empty()) process.Kill();
  const ProcessResult ended = process.Finish(deadline);

  std::vector<Diagnostic> diagnostics = events.result().diagnostics;
  const bool explained = std::any_of(diagnostics.begin(), diagnostics.end(), IsError);
  if (fault.empty() && ended.ok() && !explained) {
    CopyOutputs(folder / "out", job.name, sink);
    return events.result();
  }
  if (!fault.empty() || !explained) {
    diagnostics.push_back(
        {.code = code::kToolFailed,
         .message = fmt::format("the {} back end failed: {}", kind_,
                                fault.empty() ? "it " + ended.Describe() : fault)});
  }
  std::stable_partition(diagnostics.begin(), diagnostics.end(), IsError);
  if (!ended.log.empty()) {
    diagnostics.push_back({.severity = Severity::kNote,
                           .code = "backend-log",
                           .message = fmt::format("the log of the {} back end", kind_),
                           .notes = ended.LogLines(kMostLogLines)});
  }
  throw Error(std::move(diagnostics));
}

std::optional<BackendResult> Backend::RunOnExecutor(const BackendJob& job,
                                                    const Path& folder) const {
  cache::RemoteAction action{.kind = cache::RemoteAction::kBackend,
                             .outputs = {"events", "out"},
                             .timeout = settings_.timeout};
  if (settings_.executor == nullptr || settings_.executor->JobsFor(action.kind) == 0)
    return std::nullopt;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file())
      action.inputs[entry.path().lexically_relative(folder)] = cache::Blob(MapFile(entry));
  }
  // The worker's back end must be this one.
  for (const char* name : {"backend", "version"}) {
    action.inputs[fmt::format(".{}", name)] = cache::Blob(Bytes(ReadFile(File(name))));
    action.script += fmt::format("cmp .{} {}\n", name, ShellQuoted(File(name).string()));
  }
  action.script +=
      fmt::format("mkdir -p out\nHOME=$PWD TMPDIR=$PWD {} request.json 3</dev/null 4>events",
                  ShellQuoted(File("backend").string()));
  const auto files =
      settings_.executor->Run(action, [&] { job.checkpoint(kind_ + ": on the executor"); });
  if (!files || !files->contains("events")) return std::nullopt;
  BackendEvents events;
  events.Add(files->at("events").view());
  if (std::ranges::any_of(events.result().diagnostics, IsError)) return std::nullopt;
  for (const auto& [path, bytes] : *files) WriteFile(folder / path, bytes.view());
  return events.result();
}

void Backend::CopyOutputs(const Path& folder, const std::string& name, FileSink& sink) const {
  const std::string stem = name + "." + kind_;
  std::vector<Path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string file = entry.path().filename();
    const bool well_named =
        (file == stem || file.starts_with(stem + ".")) && Printable(file) == file;
    if (!well_named || entry.is_symlink() || !entry.is_regular_file() ||
        files.size() == kMostOutputFiles) {
      Fail(code::kToolFailed,
           "the {} back end left '{}', but may make only up to {} plain files named {} or {}.*",
           kind_, Printable(file), kMostOutputFiles, stem, stem);
    }
    files.push_back(entry.path());
  }
  if (files.empty()) Fail(code::kToolFailed, "the {} back end made no file", kind_);
  if (BytesIn(folder) > settings_.output_limit) {
    Fail(code::kToolFailed, "the {} back end failed: it wrote more than {} bytes", kind_,
         settings_.output_limit);
  }
  for (const Path& file : files) sink.WriteText(file.filename(), MapFile(file).view());
}

}  // namespace ingot
