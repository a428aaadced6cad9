#include "daemon/requests/vela.h"

#include "codegen/target/target.h"
#include "daemon/requests/external.h"
#include "support/plain_data.h"

namespace ingot {
namespace {

constexpr char kVela[] = "vela";

// Keeps the one file that the back end makes.
class VelaFile final : public FileSink {
 public:
  void Write(const std::string&, const std::function<void(const Append&)>& produce) override {
    produce([&](std::string_view piece) { bytes += piece; });
  }

  std::string bytes;
};

// The operator's name, as a FlatBuffer stores a string.
bool HasEthosUOperator(std::string_view model) {
  using namespace std::string_view_literals;
  return model.find("\7\0\0\0ethos-u\0"sv) != model.npos && model.find("COP") != model.npos;
}

}  // namespace

std::string VelaIdentity(const BuildResources& resources, const v1::CompileOptions& options) {
  if (ParseTarget(options.target(), options.float_abi()).npu.empty()) return "";
  if (options.has_quantization() || !options.input_shapes().empty() || !options.shapes().empty()) {
    throw Error({.code = code::kInvalidOption,
                 .message = "Vela takes a model with the shapes and types that its file has",
                 .hint =
                     "leave out --quantize, --input-shape and --shape, and convert the model to "
                     "TFLite with integers and fixed shapes"});
  }
  if (options.latency_limit_cycles() > 0 || options.latency_limit_microseconds() > 0) {
    throw Error({.code = code::kInvalidOption,
                 .message = "--latency-limit cannot hold an NPU to a time",
                 .hint = "leave it out; the report has Vela's estimate, under backends.vela"});
  }
  // A model that Vela has had already needs none.
  const std::optional<Backend> vela = Backend::Find(resources.backends, kVela);
  return vela ? vela->Identity() : "";
}

std::optional<VelaResult> RunVela(const EmitContext& context) {
  const v1::CompileOptions& options = context.options;
  const Target target = ParseTarget(options.target(), options.float_abi());
  const std::string_view model = context.model.view();
  if (target.npu.empty()) return std::nullopt;
  if (!IsTflite(model)) {
    throw Error({.code = code::kInvalidModel,
                 .message = "Vela, the compiler for an Ethos-U, takes only TFLite models",
                 .hint = fmt::format("convert the model to TFLite with integers, or leave +{} out "
                                     "of the target to use the core alone",
                                     target.npu)});
  }
  if (HasEthosUOperator(model)) return std::nullopt;

  // Without the name and the core, so that one run serves all of those.
  v1::CompileOptions asked;
  asked.set_name("model");
  asked.set_target(target.npu);
  asked.set_optimize(options.optimize());
  asked.set_ram_limit(options.ram_limit() > 0 ? options.ram_limit() : target.ram_bytes);
  *asked.mutable_backend_options() = options.backend_options();
  const Backend vela = RequireBackend(context.resources, kVela);
  const BackendJob job{
      .name = asked.name(),
      .request = BackendRequest(asked, /*is_tflite=*/true, "[]"),
      .prepare = [&](const Path& folder) { WriteFile(folder / kPreparedModel, model); },
      .checkpoint = [&](std::string_view stage) { context.requester.Checkpoint(stage); }};
  const auto key = cache::Key::Of(kVela, {context.requester.team(), CompilerId(), vela.Identity(),
                                          job.request, model})
                       .ChargedTo(context.requester.team());
  const Bytes stored = context.resources.store.GetOrCompute(
      key, [&] { job.checkpoint("waiting for Vela"); },
      [&] {
        VelaFile file;
        BackendResult said = vela.Run(job, file);
        return EncodePlain(VelaResult{Bytes(std::move(file.bytes)), std::move(said)});
      });
  return DecodePlain<VelaResult>(stored.view());
}

}  // namespace ingot
