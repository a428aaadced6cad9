#include "driver/footprint.h"
#include "driver/stages.h"

namespace ingot {
namespace {

// Passes on checkpoints alone: a probe's kernels are not the user's.
class ProbeHost final : public CompilerHost {
 public:
  explicit ProbeHost(CompilerHost& host) : host_(host) {}
  void Checkpoint(std::string_view) override { host_.Checkpoint("preparing to calibrate"); }

 private:
  CompilerHost& host_;
};

void RefuseUserCalls(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.as<op::Call>()) continue;
    throw Error({.code = code::kUnsupportedOperator,
                 .node = node.origin,
                 .message = "calibration cannot run a custom operator, whose code is yours",
                 .hint = "quantise the part before it, with --cut-at"});
  }
}

// One port per value, and a line of C that lists their sizes.
std::string DeclareProbePorts(const Graph& graph, const std::vector<ValueId>& ids,
                              std::string_view kind, std::vector<Port>& ports) {
  std::string sizes;
  for (const ValueId id : ids) {
    ports.push_back({fmt::format("{}{}", kind, ports.size())});
    sizes += fmt::format("{}, ", graph.type(id).bytes());
  }
  return fmt::format("static const long long {}_sizes[] = {{{}-1}};\n", kind, sizes);
}

// Gives `host` the graph as portable C, which has the same results on every CPU.
void LoadProbe(const Graph& graph, CompilerHost& host) {
  RefuseUserCalls(graph);
  Model model{graph};
  std::string sizes = DeclareProbePorts(graph, graph.inputs, "input", model.inputs);
  sizes += DeclareProbePorts(graph, graph.outputs, "output", model.outputs);
  ProbeHost quiet(host);
  Compilation probe({.name = "probe", .api = {.weights = WeightsForm::kIncbin}}, quiet,
                    host.NewProbe());
  PackageStage(LowerModel(std::move(model), probe), probe);
  probe.sink.WriteText("sizes.h", sizes);
}

std::vector<Tensor> RunLoadedProbe(const Graph& graph, const std::vector<Tensor>& inputs,
                                   const std::string& stage, CompilerHost& host) {
  std::string input;
  for (const Tensor& tensor : inputs) input += tensor.bytes().view();
  const Bytes output = host.RunProbe(input, stage);
  std::vector<Tensor> outputs;
  size_t at = 0;
  for (const ValueId id : graph.outputs) {
    outputs.emplace_back(graph.type(id), output.Slice(at, graph.type(id).bytes()));
    at += graph.type(id).bytes();
  }
  return outputs;
}

std::vector<ModelPort> ModelPortsOf(const Model& model) {
  std::vector<ModelPort> ports;
  for (const Port& port : model.inputs) {
    const auto quantization = port.quantization.value_or(Port::Quantization{0, 0});
    ports.push_back({port.name, model.graph.type(model.graph.inputs[ports.size()]),
                     quantization.scale, quantization.zero_point});
    ports.back().least_shape = port.least_shape;
  }
  return ports;
}

// Gives how many samples there were, with each stack's counted.
int RunOnSamples(const Model& model, const QuantizationOptions& options, CompilerHost& host,
                 const std::function<void(std::vector<Tensor>)>& take) {
  LoadProbe(model.graph, host);
  // States pass from each sample to the next as plain inputs, so they are part of a run's key.
  std::vector<Tensor> states;
  for (const Constant& state : model.states) states.push_back(state.Load());
  int count = 0;
  for (const std::vector<SampleFile>& files : options.samples) {
    const SampleStack stack(files, ModelPortsOf(model), options.pictures);
    for (int64_t index = 0; index < stack.size(); ++index) {
      std::vector<Tensor> tensors = stack.Stored(index);
      for (size_t i = 0; i < tensors.size(); ++i) {
        const int state = model.inputs[i].shape_state;
        if (state < 0) continue;
        states[state] = Tensor::FromInts(states[state].type(), tensors[i].shape());
        const std::string_view dense = tensors[i].bytes().view();
        tensors[i] = Tensor::Build<char>(model.graph.type(model.graph.inputs[i]),
                                         [&](char* out) { std::ranges::copy(dense, out); });
      }
      tensors.insert(tensors.end(), states.begin(), states.end());
      try {
        const std::string stage = fmt::format("calibrating on sample {}", ++count);
        tensors = RunLoadedProbe(model.graph, tensors, stage, host);
        states.assign(tensors.end() - std::ssize(states), tensors.end());
        tensors.resize(model.outputs.size());
        take(std::move(tensors));
      } catch (const Error& error) {
        Diagnostic diagnostic = error.diagnostic();
        diagnostic.message = fmt::format("on '{}', {}", files[0].name, diagnostic.message);
        throw Error(std::move(diagnostic));
      }
    }
  }
  return count;
}

void CheckScheme(const QuantizationOptions& options) {
  const quantize::Options& method = options.method;
  const std::string_view name = quantize::kSchemeNames[static_cast<int>(method.scheme)];
  const bool has_integers = quantize::HasIntegerActivations(method.scheme);
  const bool takes_samples = has_integers || method.scheme == quantize::Scheme::kAuto;
  if (takes_samples && options.samples.empty())
    Fail(code::kInvalidOption, "--quantize {} needs samples of the inputs: add --calibration DIR",
         name);
  if (!takes_samples && (!options.samples.empty() || method.max_error != 0))
    Fail(code::kInvalidOption,
         "--quantize {} takes neither --calibration nor --max-error; auto does", name);
  if (!has_integers && (method.integer_io || method.measure_layers || method.export_qdq)) {
    Fail(code::kInvalidOption,
         "--integer-io, --layer-errors, --emit qdq and NPUs need --quantize 8a8w or 16a8w, not {}",
         name);
  }
  if (!(method.max_error >= 0 && method.max_error <= 1))
    Fail(code::kInvalidOption, "--max-error is a share of the outputs' size, between 0 and 1");
}

// Builds a model as the compile would, to see how much flash it takes.
quantize::Device DeviceOf(const Compilation& c) {
  quantize::Device device{.gains_by_rounding = c.target.has_ample_memory()};
  const int64_t limit = LimitsOn(c.target, c.options.limits).flash_bytes;
  if (limit == 0) return device;
  device.spare_flash = [&c, limit](const Model& model) {
    constexpr int64_t kAnySize = int64_t{1} << 48;
    ProbeHost quiet(c.host);
    DiscardingSink sink;
    Compilation trial({.target = c.options.target,
                       .float_abi = c.options.float_abi,
                       .goal = c.options.goal,
                       .limits = {kAnySize, kAnySize},
                       .api = c.options.api,
                       .passes = c.options.passes},
                      quiet, sink);
    return limit - FlashOf(LowerModel(model, trial), kAnySize, trial).bytes();
  };
  return device;
}

}  // namespace

ImportedModel QuantizeStage(ImportedModel imported, Compilation& c) {
  if (!c.options.quantization) return imported;
  const QuantizationOptions& options = *c.options.quantization;
  CheckScheme(options);
  QuantizationReport report{
      .scheme = std::string(quantize::kSchemeNames[static_cast<int>(options.method.scheme)])};
  quantize::Result result = quantize::Quantize(
      std::move(imported.model), imported.node_types, options.method,
      [&](const Model& probe, const auto& take) {
        report.samples = RunOnSamples(probe, options, c.host, take);
      },
      DeviceOf(c));
  constexpr const char* kPrecisions[] = {"float32", "float16", "int8", "int4"};
  for (const quantize::LayerPrecision& layer : result.precisions)
    report.weights.push_back({layer.node, layer.type,
                              kPrecisions[static_cast<int>(layer.precision)], layer.weight_bytes});
  for (const quantize::Trial& trial : result.trade)
    report.trade.push_back({trial.weight_bytes, trial.error});
  report.error = result.error;
  report.kept_float = std::move(result.kept_float);
  for (const quantize::LayerError& layer : result.layers)
    report.layers.push_back({layer.node, layer.type, layer.alone, layer.accumulated});
  c.result.report.quantization = std::move(report);
  for (Diagnostic& warning : result.warnings) c.result.diagnostics.push_back(std::move(warning));
  if (options.method.export_qdq)
    c.sink.WriteText(c.NameAt(imported.label) + ".qdq.onnx", result.qdq);
  imported.model = std::move(result.model);
  return imported;
}

}  // namespace ingot
