#include "daemon/requests/build.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "daemon/monitor/build_log.h"
#include "daemon/requests/caching_host.h"
#include "daemon/requests/emit.h"
#include "daemon/requests/explain.h"
#include "daemon/requests/external.h"
#include "daemon/requests/options.h"
#include "daemon/requests/provenance.h"
#include "daemon/requests/sandbox/sandbox.h"
#include "support/side_jobs.h"
#include "support/text.h"
#include "wire/convert.h"

namespace ingot {
namespace {

std::optional<v1::CompileResult> LoadResult(cache::Store& store, const cache::Key& key) {
  const std::optional<Bytes> bytes = store.Get(key);
  v1::CompileResult result;
  if (!bytes || !result.ParseFromArray(bytes->data(), bytes->size())) return std::nullopt;
  return result;
}

cache::Key ResultKeyOf(const std::string& team, const std::string& build_id) {
  return cache::Key::Of("result", {team, build_id}).ChargedTo(team);
}

cache::Key DetailsKeyOf(const cache::Key& result) {
  cache::Key key = cache::Key::Of("details", {result.digest.raw()});
  key.owner = result.owner;
  return key;
}

std::optional<cache::StoredFile> FindOutput(cache::Store& store, const std::string& team,
                                            const v1::File& file) {
  const Digest digest = wire::DigestOf(file);
  return file.pieces() > 0 ? cache::BlockFiles(store, team).Find(digest)
                           : cache::TeamFiles(store, team).Find(digest);
}

void AddLayer(const std::string& library, const std::string& label, const LayerReport& layer,
              v1::Layer& message) {
  constexpr size_t kMostNameBytes = 4096;
  message.set_nodes(Excerpt((label.empty() ? "" : label + ": ") + layer.nodes, kMostNameBytes));
  message.set_emitter(layer.emitter);
  message.set_symbol(library + "_" + layer.kernel);
  for (const TensorType& type : layer.inputs) message.add_inputs(type.ToString());
  for (const TensorType& type : layer.outputs) message.add_outputs(type.ToString());
  message.set_macs(layer.macs);
  message.set_cycles_estimate(layer.cycles_estimate);
  message.set_live_bytes(layer.live_bytes);
  message.set_weight_bytes(layer.weight_bytes);
  for (const ArenaBlock& block : layer.blocks) {
    v1::ArenaBlock& placed = *message.add_blocks();
    placed.set_type(block.type.ToString());
    placed.set_offset(block.offset);
    placed.set_size(block.type.bytes());
    placed.set_layers(block.layers);
  }
}

// The report lists the output's files, so that the next compile knows which of them to remove.
std::string WriteFinalReport(Report& report, OutputFiles& outputs) {
  report.files = {report.name + ".json"};
  for (const auto& [name, file] : outputs.all()) report.files.push_back(name);
  std::ranges::sort(report.files);
  return WriteReport(report, outputs);
}

}  // namespace

Build::Build(const BuildResources& resources, Requester& requester, v1::File model,
             v1::CompileOptions options)
    : resources_(resources),
      requester_(requester),
      files_(resources.store, requester.team()),
      model_(std::move(model)),
      options_(std::move(options)) {}

v1::CompileResult Build::Run(const v1::Details& details) {
  const auto start = std::chrono::steady_clock::now();
  v1::CompileResult result = ResultOrRefusal(details);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  resources_.builds.Add(requester_.team(),
                        {.seconds = time.count(),
                         .model = wire::DigestOf(model_),
                         .result_key = result_key_,
                         .details_key = details_key_},
                        options_, result);
  if (!details.kernels()) result.clear_kernels();
  return result;
}

v1::CompileResult Build::ResultOrRefusal(const v1::Details& details) {
  try {
    options_ = NormalizeOptions(options_);
    Hasher hasher;
    hasher.Field(requester_.team());
    hasher.Field(CompilerId());
    hasher.Field(wire::DigestOf(model_).raw());
    hasher.Field(wire::Canonical(options_));
    hasher.Field(tools_ = ToolsIdentity());
    hasher.Field(schedules_.emplace(resources_, requester_.team(), options_).identity());
    request_ = hasher.Finish();

    v1::CompileResult result = FindOrCompile(details.layers() || details.kernels());
    // The build log explains every miss.
    UpdateHistory(details.kernels() || !result.work().result_cached(), result);
    schedules_->NoteFasterRecords(result);
    if (!details.layers()) result.clear_layers();
    for (const v1::Output& output : result.outputs())
      outputs_[output.file().sha256()].name = output.file();
    return result;
  } catch (const std::exception&) {
    const Error error = wire::CurrentError();
    const std::string& kind = error.diagnostic().code;
    if (kind == code::kCancelled || kind == wire::kProtocolError || kind == wire::kOverloaded)
      throw;
    v1::CompileResult refusal;
    wire::AddDiagnostics(error.diagnostics(), *refusal.mutable_diagnostics());
    return refusal;
  }
}

v1::CompileResult Build::FindOrCompile(bool with_details) {
  if (auto result = FindResult(with_details)) return std::move(*result);

  // Uploads come before the lock, so that a slow client holds up nobody else.
  CachingHost host(resources_, requester_, options_, *schedules_);
  const Bytes model = LoadInputs(host);
  const cache::KeyLocks::Guard guard(resources_.store.locks(), KeyOfRequest("result"), [&] {
    requester_.Checkpoint("waiting for an equal compile");
  });
  if (auto result = FindResult(with_details)) return std::move(*result);
  return Compile(model, host);
}

std::string Build::ToolsIdentity() const {
  std::string identity;
  for (const EmitKind* kind : EmitKindsOf(options_)) {
    if (kind->identity != nullptr) identity += kind->identity(resources_, options_) + "\n";
  }
  return identity;
}

Bytes Build::LoadInputs(CachingHost& host) {
  if (options_.has_tuning_log()) schedules_->ReadLog(host.Load(options_.tuning_log()).view());
  Bytes model = host.Load(model_);
  CompilerOptionsOf(options_, [&](const v1::File& file) { return host.Load(file); });
  return model;
}

cache::Key Build::KeyOfRequest(std::string_view kind) const {
  return cache::Key::Of(kind, {request_.raw()}).ChargedTo(requester_.team());
}

std::string Build::BuildId(const LocatedFiles& files_read) const {
  Hasher hasher;
  hasher.Field(request_.raw());
  for (const auto& [path, file] : files_read) {
    hasher.Field(path);
    hasher.Field(file ? wire::DigestOf(*file).Hex() : "");
  }
  return hasher.Finish().Hex();
}

cache::Key Build::ResultKey(const LocatedFiles& files_read) const {
  return ResultKeyOf(requester_.team(), BuildId(files_read));
}

std::optional<v1::CompileResult> Build::FindResult(bool with_details) {
  cache::Store& store = resources_.store;
  LocatedFiles files_read;
  if (const std::optional<Bytes> stored = store.Get(KeyOfRequest("paths"))) {
    v1::LocateRequest paths;
    if (!paths.ParseFromArray(stored->data(), stored->size())) return std::nullopt;
    files_read = requester_.Locate({paths.paths().begin(), paths.paths().end()});
  }
  const cache::Key key = ResultKey(files_read);
  std::optional<v1::CompileResult> result = LoadResult(store, key);
  if (!result) return std::nullopt;
  // A vendor's compiler may not give the same bytes twice, so a lost file cannot be made again
  // later.
  if (!ExternalEmitKinds(options_).empty()) {
    for (const v1::Output& output : result->outputs()) {
      if (!FindOutput(store, requester_.team(), output.file())) return std::nullopt;
    }
  }

  result_key_ = key;
  details_key_ = DetailsKeyOf(key);
  if (with_details) {
    const std::optional<v1::CompileResult> details = LoadResult(store, details_key_);
    if (!details) return std::nullopt;
    result->MergeFrom(*details);
    for (v1::Kernel& kernel : *result->mutable_kernels()) kernel.set_cached(true);
  }
  result->mutable_work()->set_result_cached(true);
  result->mutable_work()->clear_kernels_lowered();
  result->mutable_work()->clear_objects_compiled();
  result->mutable_work()->clear_calibration_runs_made();

  // These are not read now, but the next edit of a model in use will need them.
  store.Touch(details_key_);
  files_.Touch(wire::DigestOf(model_));
  for (const auto& [path, file] : files_read) {
    if (file) files_.Touch(wire::DigestOf(*file));
  }
  for (const v1::Output& output : result->outputs()) {
    const Digest digest = wire::DigestOf(output.file());
    if (output.file().pieces() == 0) {
      files_.Touch(digest);
    } else {
      cache::BlockFiles(store, requester_.team()).Touch(digest);
    }
  }
  return result;
}

v1::CompileResult Build::Compile(const Bytes& model, CachingHost& host) {
  host.AwaitTurn(request_);
  v1::CompileResult result;
  v1::Work& work = *result.mutable_work();
  OutputFiles outputs(resources_.store, host);
  CompilerResult compiled;
  try {
    const EmitContext finished{resources_, host, options_, compiled, outputs, work, model, host};
    compiled = CompileBesideVendors(finished, [&](const Bytes* other_model) {
      v1::File other;
      if (other_model) other.set_content(other_model->data(), other_model->size());
      return resources_.sandbox.Compile(other_model ? other : model_, options_, host, outputs);
    });
    schedules_->Summarize(compiled);
    for (const EmitKind* kind : EmitKindsOf(options_)) {
      if (kind->emit) kind->emit(finished);
    }
  } catch (const std::exception&) {
    host.CheckOutcome();
    throw;
  }
  host.CheckOutcome();
  if (ToolsIdentity() != tools_) Fail(code::kUnavailable, "a tool changed while it was in use");

  result.set_ok(true);
  result.set_name(compiled.report.name);
  result.set_target(compiled.report.target);
  result.set_build_id(BuildId(host.files_read()));
  schedules_->Remember(result.build_id());
  compiled.report.made_by = ProvenanceOf(model_, options_, compiled.kernels);
  result.set_report(WriteFinalReport(compiled.report, outputs));
  wire::AddDiagnostics(compiled.diagnostics, *result.mutable_diagnostics());
  for (const auto& [path, file] : outputs.all()) {
    v1::Output& output = *result.add_outputs();
    output.set_path(path);
    *output.mutable_file() = wire::FileMessage(file.digest, file.blob.size());
    output.mutable_file()->set_pieces(file.Pieces().size());
    outputs_[file.digest.Hex()] = {output.file(), file};
  }
  host.CountWork(work);
  work.set_kernels(compiled.kernels.size());
  work.set_kernels_lowered(std::ranges::count(compiled.kernels, false, &KernelUse::cached));

  v1::CompileResult details;
  for (const ProgramReport& program : compiled.report.programs) {
    for (const LayerReport& layer : program.layers)
      AddLayer(options_.name(), program.label, layer, *details.add_layers());
  }
  for (const KernelUse& use : compiled.kernels) *details.add_kernels() = RecordKernel(use);
  StoreResult(host.files_read(), result, details);
  result.MergeFrom(details);
  return result;
}

void Build::StoreResult(const LocatedFiles& files_read, const v1::CompileResult& result,
                        const v1::CompileResult& details) {
  cache::Store& store = resources_.store;
  // Even if there are none, or every hit would first look for them in the remote tier.
  v1::LocateRequest paths;
  for (const auto& [path, file] : files_read) paths.add_paths(path);
  store.Put(KeyOfRequest("paths"), paths.SerializeAsString());
  const cache::Key key = ResultKey(files_read);
  result_key_ = key;
  details_key_ = DetailsKeyOf(key);
  store.Put(details_key_, details.SerializeAsString());
  store.Put(key, result.SerializeAsString());
}

void Build::UpdateHistory(bool explain, v1::CompileResult& result) {
  cache::Store& store = resources_.store;
  std::optional<v1::CompileResult> earlier;
  // The same target's last compile explains most; failing that, any target's.
  for (const std::string& target : {options_.target(), std::string()}) {
    const auto key = cache::Key::Of("history", {requester_.team(), options_.name(), target})
                         .ChargedTo(requester_.team());
    const std::optional<Digest> last = Digest::FromRaw(store.Get(key).value_or(Bytes()).view());
    if (explain && last && !earlier) earlier = LoadResult(store, {details_key_.kind, *last});
    if (last != details_key_.digest) store.Put(key, details_key_.digest.raw());
  }
  if (!explain) result.clear_kernels();
  ExplainKernels(earlier ? &*earlier : nullptr, *result.mutable_kernels());
}

void Build::NameWhole(v1::CompileResult& result) {
  const cache::BlockFiles files(resources_.store, requester_.team());
  std::map<v1::File*, std::optional<Digest>> digests;
  SideJobs hashing;
  for (v1::Output& output : *result.mutable_outputs()) {
    if (output.file().pieces() == 0) continue;
    std::optional<Digest>& whole = digests[output.mutable_file()];
    whole = files.KnownWholeDigest(wire::DigestOf(output.file()));
    if (whole) continue;
    requester_.Checkpoint("hashing " + output.path());
    hashing.Start([&, file = *Output(output.file().sha256())] { whole = files.HashWhole(file); });
  }
  hashing.Finish();
  for (const auto& [file, whole] : digests) {
    outputs_[whole->Hex()].name = *file;
    *file = wire::FileMessage(*whole, file->size());
  }
}

std::optional<cache::StoredFile> Build::Output(const std::string& sha256) {
  const auto found = outputs_.find(sha256);
  if (found == outputs_.end()) return std::nullopt;
  const v1::File name = found->second.name;
  std::optional<cache::StoredFile>& file = outputs_[name.sha256()].file;
  if (!file || !file->blob.IsIntact()) file = FindOutput(resources_.store, requester_.team(), name);
  if (!file) {
    CachingHost host(resources_, requester_, options_, *schedules_);
    Compile(LoadInputs(host), host);
  }
  if (!file) Fail(code::kInternal, "compiling again gave other bytes");
  return file;
}

FinishedBuild FindBuild(cache::Store& store, const std::string& team, const std::string& build_id) {
  const Diagnostic missing{.code = code::kMissingFile,
                           .message = "the daemon's cache does not hold that build",
                           .hint = "compile the model again, or give the daemon a larger cache"};
  const std::optional<v1::CompileResult> result = LoadResult(store, ResultKeyOf(team, build_id));
  if (!result) throw Error(missing);
  FinishedBuild build{result->name(), result->target()};
  for (const v1::Output& output : result->outputs()) {
    const auto file = FindOutput(store, team, output.file());
    if (!file) throw Error(missing);
    build.files[output.path()] = file->blob;
  }
  return build;
}

}  // namespace ingot
