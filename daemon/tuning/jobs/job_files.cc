#include "daemon/tuning/jobs/job_files.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "daemon/requests/options.h"
#include "driver/stages.h"
#include "wire/convert.h"

namespace ingot::tuning {
namespace {

class JobRequester final : public Requester {
 public:
  JobRequester(Path folder, const v1::TuningJob& job, std::function<void()> checkpoint)
      : folder_(std::move(folder)), job_(job), checkpoint_(std::move(checkpoint)) {}

  const std::string& team() const override { return job_.team(); }
  void Checkpoint(std::string_view) override { checkpoint_(); }

  LocatedFiles Locate(const std::vector<std::string>& paths) override {
    LocatedFiles files;
    for (const std::string& path : paths) {
      const auto found = job_.external_files().find(path);
      files[path] =
          found == job_.external_files().end() ? std::nullopt : std::optional(found->second);
    }
    return files;
  }

  cache::StoredFile Fetch(const v1::File& file) override {
    const Digest digest = wire::DigestOf(file);
    const Path path = folder_ / digest.Hex();
    FileDescriptor opened = OpenForReading(path);
    if (std::filesystem::file_size(path) != file.size())
      Fail(code::kIoError, "'{}' is damaged", path.string());
    return {digest, cache::Blob(std::move(opened), path, file.size())};
  }

 private:
  const Path folder_;
  const v1::TuningJob& job_;
  const std::function<void()> checkpoint_;
};

void SyncToDisk(const FileDescriptor& file, const Path& path) {
  if (fsync(file.get()) != 0) FailOnFile("write", path, errno);
}

v1::File CopyForJob(const cache::StoredFile& stored, const Path& folder) {
  const Path path = folder / stored.digest.Hex();
  AtomicFile file(path);
  stored.blob.Read([&](std::string_view piece) { file.Append(piece); });
  if (!stored.blob.IsIntact()) Fail(code::kUnavailable, "a cached input was damaged while in use");
  SyncToDisk(file.descriptor(), path);
  file.Commit();
  return wire::FileMessage(stored.digest, stored.blob.size());
}

}  // namespace

JobProcess::JobProcess(const BuildResources& resources, Requester& requester,
                       const v1::TuningJob& job)
    : options(job.options()),
      untuned(resources, requester.team(), options),
      host(resources, requester, options, untuned) {
  host.Load(job.model());
  CompilerOptionsOf(options, [&](const v1::File& file) { return host.Load(file); });
  host.AwaitTurn(Digest::Of(fmt::format("tuning job {}", job.id())));
  DiscardingSink nowhere;
  session.emplace(resources.sandbox, host)
      .Start(sandbox::Topic::kImport, job.model(), options, nowhere);
}

void SaveJobFiles(const BuildResources& resources, Requester& requester, const Path& folder,
                  v1::TuningJob& job) {
  // Only the importer knows which other files the model names.
  const LocatedFiles others = JobProcess(resources, requester, job).host.files_read();
  const auto copy = [&](const v1::File& file) { return CopyForJob(requester.Fetch(file), folder); };
  *job.mutable_model() = copy(job.model());
  for (auto& [input, file] : *job.mutable_options()->mutable_bindings()) file = copy(file);
  if (job.options().sensor().has_preprocess()) {
    v1::File& file = *job.mutable_options()->mutable_sensor()->mutable_preprocess();
    file = copy(file);
  }
  if (job.options().has_quantization()) {
    for (v1::Sample& sample :
         *job.mutable_options()->mutable_quantization()->mutable_calibration()) {
      for (v1::Sample::Part& part : *sample.mutable_parts())
        *part.mutable_file() = copy(part.file());
    }
  }
  for (const auto& [path, file] : others) {
    if (file) (*job.mutable_external_files())[path] = copy(*file);
  }
  for (const Path& level : {folder, folder.parent_path(), folder.parent_path().parent_path()}) {
    SyncToDisk(OpenForReading(level), level);
  }
}

std::unique_ptr<Requester> SavedJobFiles(const Path& folder, const v1::TuningJob& job,
                                         std::function<void()> checkpoint) {
  return std::make_unique<JobRequester>(folder, job, std::move(checkpoint));
}

}  // namespace ingot::tuning
