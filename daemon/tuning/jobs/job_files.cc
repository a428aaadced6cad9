#include "daemon/tuning/jobs/job_files.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "daemon/requests/calibration/probe.h"
#include "daemon/requests/options.h"
#include "driver/stages.h"
#include "wire/convert.h"

namespace ingot::tuning {
namespace {

// Enough of a host to import and quantise a model.
class ImportingHost final : public CompilerHost {
 public:
  using Reader = std::function<std::optional<Bytes>(const std::string&)>;
  ImportingHost(Reader read, std::function<void()> checkpoint, Probe* probe = nullptr)
      : read_(std::move(read)), checkpoint_(std::move(checkpoint)), probe_(probe) {}

  void Checkpoint(std::string_view) override { checkpoint_(); }
  std::optional<Bytes> ReadFile(const std::string& path) override { return read_(path); }
  FileSink& NewProbe() override { return probe_->Restart(); }
  Bytes RunProbe(std::string_view inputs, const std::string& stage) override {
    return probe_->Run(inputs, stage);
  }

 private:
  const Reader read_;
  const std::function<void()> checkpoint_;
  Probe* const probe_;
};

// Stands in for the client of a job, which has all of its files already.
class JobRequester final : public Requester {
 public:
  JobRequester(std::string team, std::function<void()> checkpoint)
      : team_(std::move(team)), checkpoint_(std::move(checkpoint)) {}

  const std::string& team() const override { return team_; }
  LocatedFiles Locate(const std::vector<std::string>&) override { FailToAsk(); }
  cache::StoredFile Fetch(const v1::File&) override { FailToAsk(); }
  void Checkpoint(std::string_view) override { checkpoint_(); }

 private:
  [[noreturn]] static void FailToAsk() { Fail(code::kInternal, "a job has no client to ask"); }

  const std::string team_;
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

Bytes MapJobFile(const Path& folder, const v1::File& file) {
  const Path path = folder / wire::DigestOf(file).Hex();
  Bytes bytes = MapFile(path);
  if (bytes.size() != file.size()) Fail(code::kIoError, "'{}' is damaged", path.string());
  return bytes;
}

CompilerOptions JobOptions(const Path& folder, const v1::TuningJob& job) {
  return CompilerOptionsOf(job.options(),
                           [&](const v1::File& file) { return MapJobFile(folder, file); });
}

}  // namespace

void SaveJobFiles(Requester& requester, const Path& folder, v1::TuningJob& job) {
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

  // Only the importer knows which other files the model names.
  const auto read = [&](const std::string& path) -> std::optional<Bytes> {
    if (job.external_files().count(path) == 0) {
      const std::optional<v1::File> file = requester.Locate({path}).at(path);
      if (!file) return std::nullopt;
      (*job.mutable_external_files())[path] = copy(*file);
    }
    return MapJobFile(folder, job.external_files().at(path));
  };
  ImportingHost host(read, [&] { requester.Checkpoint("starting the tuning job"); });
  DiscardingSink nowhere;
  Compilation c(JobOptions(folder, job), host, nowhere);
  ImportStage(MapJobFile(folder, job.model()), {}, c);
  for (const Path& level : {folder, folder.parent_path(), folder.parent_path().parent_path()}) {
    SyncToDisk(OpenForReading(level), level);
  }
}

std::unique_ptr<Workload> LoadWorkload(const BuildResources& resources, const Path& folder,
                                       const v1::TuningJob& job, const v1::Device& device,
                                       std::function<void()> checkpoint) {
  const auto read = [&](const std::string& path) -> std::optional<Bytes> {
    if (job.external_files().count(path) == 0) return std::nullopt;
    return MapJobFile(folder, job.external_files().at(path));
  };
  JobRequester requester(job.team(), checkpoint);
  Probe probe(resources, requester);
  ImportingHost host(read, checkpoint, &probe);
  CompilerOptions options = JobOptions(folder, job);
  options.outputs = {};
  // The C compiler takes longer over weights than over kernels, but firmware projects need them as
  // C.
  options.api.weights =
      device.device().starts_with("serial:") ? WeightsForm::kC : WeightsForm::kIncbin;
  DiscardingSink nowhere;
  Compilation c(options, host, nowhere);
  Model model =
      SensorStage(QuantizeStage(ImportStage(MapJobFile(folder, job.model()), {}, c), c), c).model;
  return std::make_unique<Workload>(std::move(model), options, std::move(checkpoint));
}

}  // namespace ingot::tuning
