#include "daemon/requests/external.h"

#include <nlohmann/json.hpp>

#include "codegen/target/target.h"
#include "daemon/requests/caching_host.h"
#include "daemon/requests/vela.h"

namespace ingot {
namespace {

// For a model that Ingot could not read: only the inputs whose shapes the options give.
std::string AskedShapes(const v1::CompileOptions& options) {
  auto shapes = nlohmann::ordered_json::array();
  for (int i = 0; i < std::max(options.shapes_size(), 1); ++i) {
    std::map<std::string, v1::Shape> inputs;
    if (i < options.shapes_size())
      inputs.insert(options.shapes(i).input_shapes().begin(),
                    options.shapes(i).input_shapes().end());
    inputs.insert(options.input_shapes().begin(), options.input_shapes().end());
    auto& each = shapes.emplace_back();
    each["inputs"] = each["outputs"] = nlohmann::ordered_json::array();
    for (const auto& [name, shape] : inputs)
      each["inputs"].push_back(
          {{"name", name}, {"shape", Shape(shape.sizes().begin(), shape.sizes().end())}});
  }
  return shapes.dump();
}

// Whether the request has no need of Ingot's own code, and `error` is only about that.
bool CanGoOnWithoutC(const v1::CompileOptions& options, const Error& error) {
  const auto is_ours_alone = [](const Diagnostic& d) {
    return d.severity != Severity::kError || d.code == code::kUnsupportedOperator ||
           d.code == code::kDynamicShape;
  };
  const size_t vendors = ExternalEmitKinds(options).size();
  return vendors > 0 && options.emit_size() == vendors + 1 &&
         std::ranges::all_of(error.diagnostics(), is_ours_alone);
}

CompilerResult ResultWithoutC(const v1::CompileOptions& options, const Error& error) {
  constexpr size_t kMostReasons = 5;
  Diagnostic warning{.severity = Severity::kWarning,
                     .code = "no-cpu-code",
                     .message =
                         "Ingot cannot compile this model for the CPU, so there is only the "
                         "vendor's file"};
  for (const Diagnostic& reason : error.diagnostics()) {
    if (reason.severity == Severity::kError && warning.notes.size() < kMostReasons)
      warning.notes.push_back(reason.node + (reason.node.empty() ? "" : ": ") + reason.message);
  }
  return {.report = {.name = options.name(),
                     .target = ParseTarget(options.target(), options.float_abi()).name},
          .diagnostics = {std::move(warning)}};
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

bool IsTflite(std::string_view model) { return model.size() >= 8 && model.substr(4, 4) == "TFL3"; }

Backend RequireBackend(const BuildResources& resources, const std::string& kind) {
  if (std::optional<Backend> backend = Backend::Find(resources.backends, kind))
    return std::move(*backend);
  std::vector<std::string> kinds = BuiltInEmitKinds();
  for (std::string& installed : Backend::Installed(resources.backends)) {
    if (installed != "vela") kinds.push_back(std::move(installed));
  }
  const bool is_ours = kind == "rknn" || kind == "qnn" || kind == "vela";
  throw Error(
      {.code = code::kInvalidOption,
       .message = is_ours ? fmt::format("the daemon has no {} back end", kind)
                          : fmt::format("cannot emit '{}'; the kinds are {}", Printable(kind),
                                        fmt::join(kinds, ", ")),
       .hint = fmt::format("to add a vendor's compiler, run `deploy/install-backend {}` on the "
                           "daemon's machine; an installation has that script in share/ingot",
                           is_ours ? kind : "rknn|qnn")});
}

std::string BackendRequest(const v1::CompileOptions& options, bool is_tflite,
                           std::string_view shapes) {
  const nlohmann::ordered_json request = {
      {"format", 1},
      {"name", options.name()},
      {"target", options.target()},
      {"model", kPreparedModel},
      {"model_format", is_tflite ? "tflite" : "onnx"},
      {"shapes", nlohmann::ordered_json::parse(shapes)},
      {"optimize", options.optimize()},
      {"ram_limit", options.ram_limit()},
      {"options", std::map<std::string, std::string>(options.backend_options().begin(),
                                                     options.backend_options().end())}};
  return request.dump(2);
}

CompilerResult CompileBesideVendors(const EmitContext& context,
                                    const std::function<CompilerResult(const Bytes*)>& compile) {
  if (std::optional<VelaResult> vela = RunVela(context)) {
    CompilerResult result = compile(&vela->model);
    context.outputs.WriteText(context.options.name() + ".vela.tflite", vela->model.view());
    result.report.backends["vela"] = std::move(vela->said.report);
    for (Diagnostic& note : vela->said.diagnostics) result.diagnostics.push_back(std::move(note));
    return result;
  }
  try {
    return compile(nullptr);
  } catch (const Error& error) {
    if (!CanGoOnWithoutC(context.options, error)) throw;
    return ResultWithoutC(context.options, error);
  }
}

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
  const v1::CompileOptions& options = context.options;
  const Report& report = context.compiled.report;
  const BackendJob job{
      .name = context.options.name(),
      .request =
          BackendRequest(options, !options.has_quantization() && IsTflite(context.model.view()),
                         report.programs.empty() ? AskedShapes(options) : PortsText(report)),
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
