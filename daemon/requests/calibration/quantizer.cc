#include "daemon/requests/calibration/quantizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "daemon/requests/calibration/probe.h"
#include "wire/pictures.h"

namespace ingot {
namespace {

quantize::RangeMethod RangeMethodOf(const std::string& name) {
  if (name.empty() || name == "mse") return quantize::RangeMethod::kLeastError;
  if (name == "minmax") return quantize::RangeMethod::kMinMax;
  if (name == "percentile") return quantize::RangeMethod::kPercentile;
  Fail(code::kInvalidOption, "--ranges takes mse, minmax or percentile, not '{}'", name);
}

quantize::Options QuantizeOptionsOf(const v1::CompileOptions& options) {
  const v1::Quantization& asked = options.quantization();
  if (asked.scheme() != "8a8w" && asked.scheme() != "16a8w") {
    Fail(code::kInvalidOption, "--quantize takes 8a8w or 16a8w, not '{}'", asked.scheme());
  }
  if (asked.calibration().empty()) {
    Fail(code::kInvalidOption, "--quantize needs samples of the inputs: add --calibration DIR");
  }
  quantize::Options result{
      .activations = asked.scheme() == "8a8w" ? DType::kI8 : DType::kI16,
      .ranges = RangeMethodOf(asked.ranges()),
      .correct_bias = !asked.no_bias_correction(),
      .integer_io = asked.integer_io(),
      .keep_float = {asked.keep_float().begin(), asked.keep_float().end()},
      .measure_layers = asked.layer_errors(),
      .export_qdq = std::count(options.emit().begin(), options.emit().end(), "qdq") > 0};
  if (asked.percentile() != 0) result.percentile = asked.percentile();
  if (!(result.percentile > 50 && result.percentile <= 100)) {
    Fail(code::kInvalidOption, "--percentile must be above 50 and at most 100");
  }
  return result;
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

}  // namespace

Quantizer::Quantizer(const v1::CompileOptions& options, const BuildResources& resources,
                     Requester& requester, const std::function<Bytes(const v1::File&)>& load)
    : resources_(resources),
      requester_(requester),
      options_(QuantizeOptionsOf(options)),
      pictures_(wire::PictureOptionsOf(options.quantization().pictures())) {
  for (const v1::Sample& sample : options.quantization().calibration()) {
    std::vector<SampleFile>& files = samples_.emplace_back();
    for (const v1::Sample::Part& part : sample.parts()) {
      files.push_back({part.name(), part.input(), load(part.file())});
    }
  }
}

void Quantizer::RunSamples(const Model& model,
                           const std::function<void(std::vector<Tensor>)>& take) {
  Probe probe(model.graph, resources_, requester_);
  // States pass from each sample to the next as plain inputs, so they are part of a run's key.
  std::vector<Tensor> states;
  for (const Constant& state : model.states) states.push_back(state.Load());
  sample_count_ = 0;
  for (const std::vector<SampleFile>& files : samples_) {
    const SampleStack stack(files, ModelPortsOf(model), pictures_);
    for (int64_t index = 0; index < stack.size(); ++index) {
      std::vector<Tensor> tensors = stack.Stored(index);
      tensors.insert(tensors.end(), states.begin(), states.end());
      try {
        tensors = probe.Run(tensors, fmt::format("calibrating on sample {}", ++sample_count_));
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
  runs_ += sample_count_;
  uncached_runs_ += probe.uncached_runs();
}

Model Quantizer::Quantize(Model model, const quantize::NodeTypes& types, const std::string& name,
                          std::vector<Diagnostic>& notes) {
  quantize::Result result =
      quantize::Quantize(std::move(model), types, options_,
                         [&](const Model& probe, const auto& take) { RunSamples(probe, take); });
  notes.insert(notes.end(), result.warnings.begin(), result.warnings.end());
  layers_ = std::move(result.layers);
  if (options_.export_qdq) exports_[name + ".qdq.onnx"] = std::move(result.qdq);
  return std::move(result.model);
}

void Quantizer::Finish(const EmitContext& context) const {
  auto report = nlohmann::ordered_json::parse(context.compiled.report);
  auto& section = report["quantization"] = {{"scheme", context.options.quantization().scheme()},
                                            {"samples", sample_count_}};
  for (const quantize::LayerError& layer : layers_) {
    section["layers"].push_back({{"node", Printable(layer.node)},
                                 {"type", Printable(layer.type)},
                                 {"alone_db", layer.alone},
                                 {"accumulated_db", layer.accumulated}});
  }
  context.compiled.report = report.dump();
  for (const auto& [path, file] : exports_) context.outputs.WriteText(path, file);
  context.work.set_calibration_runs(runs_);
  context.work.set_calibration_runs_made(uncached_runs_);
}

std::string QdqIdentity(const BuildResources&, const v1::CompileOptions& options) {
  if (options.has_quantization()) return "";
  Fail(code::kInvalidOption, "--emit qdq writes the quantised model, so it needs --quantize");
}

}  // namespace ingot
