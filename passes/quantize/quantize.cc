#include "passes/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "passes/import/context.h"
#include "passes/integers/lower.h"
#include "passes/quantize/integer_graph.h"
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
  const auto energy = [](Value x) {
    return Reduce(Cast(Reshape(x * x, {-1}), DType::kF64), Combine::kSum, {0});
  };
  IntegerGraph quantized(model.graph, plan, numbers, b, exactly(model.graph.inputs));
  std::vector<LayerError> layers;
  std::vector<Value> outputs;
  for (const auto& [id, step] : plan.steps) {
    if (step.kind == IntegerStep::Kind::kMove) continue;
    const std::string& node = model.graph.nodes[step.anchor].origin;
    layers.push_back({node, types.contains(node) ? types.at(node) : ""});
    outputs.insert(outputs.end(), {energy(exact[id]),
                                   energy(quantized.Alone(step, exactly(step.inputs)) - exact[id]),
                                   energy(quantized.Real(id) - exact[id])});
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
    if (IsAnyOf<op::If, op::Loop>(node.op)) warn(node.origin, "loops and branches stay in floats");
  }
}

}  // namespace

Result Quantize(Model model, const NodeTypes& types, const Options& options,
                const RunSamples& run) {
  const PlanOptions plan_options{FloatOrigins(types, options.keep_float), options.integer_io,
                                 options.activations == DType::kI8};
  model.graph = Prepared(std::move(model.graph), plan_options.float_origins);
  const Plan plan = MakePlan(model, plan_options);
  const Calibration numbers =
      plan.scale_owner.empty() ? Calibration() : Calibrate(model, plan, options, run);

  Result result{QuantizedModel(model, plan, numbers)};
  WarnOfFloats(model, plan, result.warnings);
  if (options.measure_layers) result.layers = MeasureLayers(model, types, plan, numbers, run);
  if (options.export_qdq) result.qdq = ExportQdq(model, plan, numbers);
  return result;
}

}  // namespace ingot::quantize
