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

}  // namespace

ImportedModel QuantizeStage(ImportedModel imported, Compilation& c) {
  if (!c.options.quantization) return imported;
  const QuantizationOptions& options = *c.options.quantization;
  QuantizationReport report{.scheme = options.method.activations == DType::kI8 ? "8a8w" : "16a8w"};
  quantize::Result result =
      quantize::Quantize(std::move(imported.model), imported.node_types, options.method,
                         [&](const Model& probe, const auto& take) {
                           report.samples = RunOnSamples(probe, options, c.host, take);
                         });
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
