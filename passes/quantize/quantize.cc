#include "passes/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "passes/import/context.h"
#include "passes/integers/lower.h"
#include "passes/quantize/goal.h"
#include "passes/quantize/integer_graph.h"
#include "passes/quantize/narrowing.h"
#include "passes/quantize/prepare.h"
#include "passes/quantize/qdq_export.h"
#include "support/spelling.h"

namespace ingot::quantize {
namespace {

std::set<std::string> FloatOrigins(const NodeTypes& types, const std::vector<std::string>& names) {
  std::set<std::string> origins, known;
  for (const auto& [node, type] : types) known.insert({node, type});
  std::vector<Diagnostic> unmatched;
  for (const std::string& name : names) {
    bool matched = false;
    for (const auto& [node, type] : types) {
      // A node without a name is "node 3 (CONV_2D)", of which "node 3" is enough.
      if (name != node && name != type && fmt::format("{} ({})", name, type) != node) continue;
      origins.insert(node);
      matched = true;
    }
    if (matched) continue;
    unmatched.push_back({.code = code::kInvalidOption,
                         .message = fmt::format("--keep-float names '{}', which is neither a node "
                                                "of the model nor the type of one",
                                                name),
                         .hint = SuggestName(name, {known.begin(), known.end()})});
  }
  if (!unmatched.empty()) throw Error(std::move(unmatched));
  return origins;
}

std::vector<LayerError> MeasureLayers(const Model& model, const NodeTypes& types, const Plan& plan,
                                      const Calibration& numbers, const RunSamples& run) {
  Builder b;
  const std::vector<Value> exact = Replay(model.graph, b);
  const auto exactly = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back(exact[id]);
    return values;
  };
  IntegerGraph quantized(model.graph, plan, numbers, b, exactly(model.graph.inputs));
  std::vector<LayerError> layers;
  std::vector<Value> outputs;
  for (const auto& [id, step] : plan.steps) {
    if (step.kind == IntegerStep::Kind::kMove) continue;
    const std::string& node = model.graph.nodes[step.anchor].origin;
    layers.push_back({node, types.contains(node) ? types.at(node) : ""});
    outputs.insert(
        outputs.end(),
        {EnergyOf(exact[id]), EnergyOf(quantized.Alone(step, exactly(step.inputs)) - exact[id]),
         EnergyOf(quantized.Real(id) - exact[id])});
  }
  if (layers.empty()) return {};
  std::vector<double> sums(outputs.size());
  Model probe = ProbeOf(model, exact, outputs);
  probe.graph = LowerToIntegers(std::move(probe.graph));
  run(probe, [&](const std::vector<Tensor>& energies) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += energies[i].ToDoubles()[0];
  });
  // To a tenth of a decibel, which no maths library's last bit changes.
  const auto decibels = [](double signal, double noise) {
    constexpr double kExact = 200;
    if (noise == 0) return kExact;
    return std::clamp(std::round(100 * std::log10(signal / noise)) / 10, -kExact, kExact);
  };
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].alone = decibels(sums[3 * i], sums[3 * i + 1]);
    layers[i].accumulated = decibels(sums[3 * i], sums[3 * i + 2]);
  }
  return layers;
}

void WarnOfFloats(const Model& model, const Plan& plan, std::vector<Diagnostic>& warnings) {
  const auto warn = [&](std::string node, std::string message) {
    warnings.push_back({.severity = Severity::kWarning,
                        .code = "not-quantized",
                        .node = std::move(node),
                        .message = std::move(message)});
  };
  if (plan.steps.empty()) warn("", "the model has no float layer with weights left to quantise");
  for (const Node& node : model.graph.nodes) {
    if (IsAnyOf<op::If, op::Loop>(node.op))
      warn(node.origin, "loops and branches compute in floats");
  }
}

// Narrows the weights of all layers that are in floats, but for those of `float_origins`.
Graph WithAllNarrow(const Graph& graph, const std::set<std::string>& float_origins,
                    Precision precision, bool rounds) {
  const auto choose = [&](const Site& site, const LayerWeights& weights) {
    const bool stays =
        float_origins.contains(site.node.origin) || weights.values.constant()->narrow();
    return stays ? Precision::kFloat32 : precision;
  };
  return WithNarrowWeights(graph, {choose, rounds});
}

// With integer activations. The nodes of `float_origins` stay as they are.
Result QuantizeToIntegers(const Model& model, const NodeTypes& types, const Options& options,
                          const std::set<std::string>& float_origins, const RunSamples& run) {
  const Plan plan =
      MakePlan(model, {float_origins, options.integer_io, options.scheme == Scheme::k8a8w});
  const Calibration numbers =
      plan.scale_owner.empty() ? Calibration() : Calibrate(model, plan, options, run);
  Result result{QuantizedModel(model, plan, numbers)};
  result.model.graph =
      WithAllNarrow(result.model.graph, float_origins, Precision::k8Bits, /*rounds=*/false);
  WarnOfFloats(model, plan, result.warnings);
  if (options.measure_layers) result.layers = MeasureLayers(model, types, plan, numbers, run);
  if (options.export_qdq) result.qdq = ExportQdq(model, plan, numbers);
  return result;
}

// Leaves as few layers in floats as the limit on the error allows, the noisiest first.
Result QuantizeWithin(const Model& model, const NodeTypes& types, const Options& options,
                      const std::set<std::string>& float_origins, const RunSamples& run) {
  Options trial = options;
  trial.integer_io = trial.export_qdq = false;
  trial.measure_layers = true;
  std::vector<LayerError> layers =
      QuantizeToIntegers(model, types, trial, float_origins, run).layers;
  std::ranges::stable_sort(layers, std::greater(), &LayerError::alone);
  trial.measure_layers = false;
  const auto kept_after = [&](int64_t count) {
    std::set<std::string> origins = float_origins;
    for (const LayerError& layer : std::span(layers).subspan(count)) origins.insert(layer.node);
    return origins;
  };
  std::map<int64_t, double> errors;
  const auto error = [&](int64_t count) {
    if (errors.contains(count)) return errors[count];
    const Model rounded = QuantizeToIntegers(model, types, trial, kept_after(count), run).model;
    return errors[count] = MeasureError(model, rounded.graph, run);
  };
  int64_t count = std::ssize(layers);
  if (error(count) > options.max_error) count = MostWithin(options.max_error, count - 1, error);
  if (error(count) > options.max_error) {
    throw Error({.code = code::kDoesNotFit,
                 .message = fmt::format(
                     "with every layer in floats, 8-bit tables and loops still give an error of {}",
                     error(count)),
                 .hint = "raise --max-error, or use --quantize auto"});
  }
  Result result = QuantizeToIntegers(model, types, options, kept_after(count), run);
  result.error = error(count);
  for (const LayerError& layer : std::span(layers).subspan(count))
    result.kept_float.push_back(layer.node);
  return result;
}

}  // namespace

Result Quantize(Model model, const NodeTypes& types, const Options& options, const RunSamples& run,
                const Device& device) {
  using enum Scheme;
  const std::set<std::string> float_origins = FloatOrigins(types, options.keep_float);
  model.graph = Prepared(std::move(model.graph), float_origins);
  const Scheme scheme = options.scheme;
  if (scheme == kAuto)
    return ChoosePrecisions(model, types, float_origins, options.max_error, device, run);
  if (HasIntegerActivations(scheme)) {
    return (options.max_error > 0 ? QuantizeWithin : QuantizeToIntegers)(model, types, options,
                                                                         float_origins, run);
  }
  const Precision precision = scheme == kFloat16                      ? Precision::kFloat16
                              : scheme == k8w || scheme == kDynamic8w ? Precision::k8Bits
                                                                      : Precision::k4Bits;
  model.graph = WithAllNarrow(model.graph, float_origins, precision,
                              scheme == kDynamic8w || scheme == kDynamic4w);
  return {std::move(model)};
}

}  // namespace ingot::quantize
