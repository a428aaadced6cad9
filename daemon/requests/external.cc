#include "daemon/requests/external.h"

#include <nlohmann/json.hpp>

#include "daemon/backends/backend.h"
#include "daemon/requests/caching_host.h"

namespace ingot {
namespace {

// In a folder of its own, since its external data may have any name.
constexpr char kPreparedModel[] = "model/.model";

Backend RequireBackend(const BuildResources& resources, const std::string& kind) {
  if (std::optional<Backend> backend = Backend::Find(resources.backends, kind))
    return std::move(*backend);
  std::vector<std::string> kinds = BuiltInEmitKinds();
  for (std::string& installed : Backend::Installed(resources.backends))
    kinds.push_back(std::move(installed));
  throw Error(
      {.code = code::kInvalidOption,
       .message = fmt::format("cannot emit '{}'; the kinds are {}", Printable(kind),
                              fmt::join(kinds, ", ")),
       .hint = fmt::format(
           "to add a vendor's compiler, run `deploy/install-backend {}` on the daemon's machine",
           kind == "rknn" || kind == "qnn" ? kind : "rknn|qnn")});
}

// The compile has checked the names and fixed every shape, and its report says what they are.
std::string BackendRequest(const EmitContext& context) {
  const v1::CompileOptions& options = context.options;
  nlohmann::ordered_json request = {{"format", 1},
                                    {"name", options.name()},
                                    {"target", options.target()},
                                    {"model", kPreparedModel}};
  const bool is_tflite = !options.has_quantization() && context.model.view().substr(4, 4) == "TFL3";
  request["model_format"] = is_tflite ? "tflite" : "onnx";
  request["shapes"] = nlohmann::ordered_json::parse(PortsText(context.compiled.report));
  request["options"] = std::map<std::string, std::string>(options.backend_options().begin(),
                                                          options.backend_options().end());
  return request.dump(2);
}

void PrepareModel(const EmitContext& context, const Path& folder) {
  const Path model = folder / kPreparedModel;
  if (context.options.has_quantization()) {
    AtomicFile file(model);
    context.outputs.all()
        .at(context.options.name() + ".qdq.onnx")
        .blob.Read([&](std::string_view data) { file.Append(data); });
    return file.Commit();
  }
  for (const auto& [path, file] : context.host.files_read()) {
    if (file) WriteFile(model.parent_path() / path, context.host.Load(*file).view());
  }
  WriteFile(model, context.model.view());
}

}  // namespace

std::string ExternalIdentity(const BuildResources& resources, const v1::CompileOptions& options) {
  std::string identity;
  for (const std::string& kind : ExternalEmitKinds(options))
    identity += RequireBackend(resources, kind).Identity();
  // A quantised model is exported with these applied; any other goes to the back end as it is.
  const bool edits_graph =
      !options.bindings().empty() || !options.cut_at().empty() || !options.signature().empty();
  if (!options.states().empty() || options.has_sensor() ||
      (edits_graph && !options.has_quantization())) {
    Fail(code::kInvalidOption,
         "a vendor's compiler takes the model whole: leave out --bind, --cut-at, --signature, "
         "--state, --stream and front ends");
  }
  if (options.has_quantization() && !options.shapes().empty()) {
    Fail(
        code::kInvalidOption,
        "a vendor's compiler takes a quantised model at one shape: use --input-shape, not --shape");
  }
  return identity;
}

void EmitExternal(const EmitContext& context) {
  const BackendJob job{
      .name = context.options.name(),
      .request = BackendRequest(context),
      .prepare = [&](const Path& folder) { PrepareModel(context, folder); },
      .checkpoint = [&](std::string_view stage) { context.requester.Checkpoint(stage); }};
  for (const std::string& kind : ExternalEmitKinds(context.options)) {
    BackendResult result = RequireBackend(context.resources, kind).Run(job, context.outputs);
    context.compiled.report.backends[kind] = result.report;
    for (Diagnostic& diagnostic : result.diagnostics)
      context.compiled.diagnostics.push_back(std::move(diagnostic));
  }
}

}  // namespace ingot
