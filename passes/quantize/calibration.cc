#include "passes/quantize/calibration.h"

#include <algorithm>
#include <cmath>

#include "passes/ir/varying.h"
#include "passes/quantize/histogram.h"
#include "passes/quantize/weights.h"

namespace ingot::quantize {
namespace {

constexpr int kBinsPerSample = 512;
// 16 bits can spare one, against values beyond those of the samples.
constexpr double kWideHeadroom = 2;

// The extremes and the size of `x`, and how many of its other values than zero lie in each part
// between them.
std::vector<Value> Spread(Value x) {
  Builder& b = x.builder();
  x = ReshapeTo(x, {-1});
  const Value low = Reduce(x, Combine::kMin, {0}), high = Reduce(x, Combine::kMax, {0});
  const Value density = (kBinsPerSample - 0.01) / Max(high - low, 1e-30);
  const Value bins = Cast((x - low) * density, DType::kI32);
  const Value counted = Select(Equal(x, 0), -1, bins);
  const Value zeros = Full(b, {DType::kI32, {kBinsPerSample}}, 0), ones = Full(b, bins.type(), 1);
  return {Concat({low, high, Reshape(SizeAlong(x, 0).As(x.dtype(), b), {1})}, 0),
          b.Add(op::Scatter{0, Combine::kSum}, {zeros, counted, ones})};
}

Value ChannelMeans(Value x) {
  const Value rows = ReshapeTo(x, {-1, x.dim(-1)});
  return Reduce(rows, Combine::kSum, {0}) /
         SizeAlong(rows, 0).AtLeast(1).As(x.dtype(), x.builder());
}

Affine FormatOf(Range range, DType type) {
  const bool narrow = type == DType::kI8;
  const auto scale =
      static_cast<float>(narrow ? (range.high - range.low) / UINT8_MAX
                                : std::max(range.high, -range.low) * kWideHeadroom / INT16_MAX);
  constexpr float kLeastScale = 1e-18f;  // Products of two scales stay normal numbers.
  if (scale < kLeastScale) return {type, 1, 0};
  return {type, scale,
          narrow ? static_cast<int32_t>(std::lround(INT8_MIN - range.low / scale)) : 0};
}

class Calibrator {
 public:
  Calibrator(const Model& model, const Plan& plan, const Options& options)
      : model_(model), graph_(model.graph), plan_(plan), options_(options) {
    for (const auto& [id, owner] : plan.scale_owner) {
      if (!plan.Inherits(id)) observed_.push_back(id);
    }
    for (const auto& [output, step] : plan.steps) {
      if (step.kind == IntegerStep::Kind::kLinear) sums_[step.inputs[0]];
    }
  }

  // The probe depends on no option but those that shape the plan, so its runs stay cached.
  Model Probe() const {
    Builder b;
    const std::vector<Value> values = Replay(graph_, b);
    b.SetOrigin("calibration");
    std::vector<Value> outputs;
    for (const ValueId id : observed_) {
      for (const Value& part : Spread(values[id])) outputs.push_back(part);
    }
    for (const auto& [id, sums] : sums_) outputs.push_back(ChannelMeans(values[id]));
    return ProbeOf(model_, values, outputs);
  }

  void Take(const std::vector<Tensor>& outputs) {
    ++samples_;
    auto next = outputs.begin();
    for (const ValueId id : observed_) {
      const Tensor &extremes = *next++, &bins = *next++;
      const int64_t count =
          graph_.values[id].extents.empty() ? graph_.type(id).elements() : extremes.ToInts()[2];
      if (count == 0) continue;
      const std::vector<double> ends = Finite(extremes, id);
      histograms_[plan_.scale_owner.at(id)].Add(ends[0], ends[1], bins.as<int32_t>(), count);
    }
    for (auto& [id, sums] : sums_) {
      const std::vector<double> means = Finite(*next++, id);
      sums.resize(means.size());
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += means[i];
    }
  }

  Calibration Finish() {
    std::map<ValueId, Affine> by_owner;
    for (const ValueId id : observed_) {
      const ValueId owner = plan_.scale_owner.at(id);
      if (by_owner.contains(owner)) continue;
      by_owner[owner] = FormatOf(RangeOf(id, histograms_[owner]), options_.activations());
    }
    Calibration result;
    for (const auto& [id, owner] : plan_.scale_owner) result.formats[id] = by_owner.at(owner);
    for (const auto& [output, step] : plan_.steps) {
      if (step.kind != IntegerStep::Kind::kLinear) continue;
      std::vector<double> means =
          options_.correct_bias ? sums_[step.inputs[0]] : std::vector<double>();
      for (double& mean : means) mean /= samples_;
      result.weights.emplace(
          output, QuantizeWeights(graph_, step, result.formats[step.inputs[0]].scale, means));
    }
    return result;
  }

 private:
  std::vector<double> Finite(const Tensor& tensor, ValueId source) const {
    std::vector<double> values = tensor.ToDoubles();
    if (std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); })) {
      return values;
    }
    throw Error({.code = code::kInvalidInput,
                 .node = graph_.producer(source) ? graph_.producer(source)->origin : "",
                 .message = "a tensor that is to be quantised becomes infinite or NaN",
                 .hint = "check the sample and its scaling, or leave the nodes that read the "
                         "tensor in floats with --keep-float"});
  }

  bool IsModelInput(ValueId id) const {
    const Node* node = graph_.producer(id);
    while (node != nullptr && IsView(node->op)) node = graph_.producer(node->operands[0]);
    return node == nullptr;
  }

  Range RangeOf(ValueId id, const Histogram& histogram) const {
    if (options_.ranges == RangeMethod::kPercentile)
      return histogram.Percentile(options_.percentile);
    // An input often has 256 levels already, which its whole range keeps exactly.
    if (options_.ranges == RangeMethod::kMinMax || options_.activations() != DType::kI8 ||
        IsModelInput(id)) {
      return histogram.Extremes();
    }
    return histogram.LeastError(UINT8_MAX);
  }

  const Model& model_;
  const Graph& graph_;
  const Plan& plan_;
  const Options& options_;
  std::vector<ValueId> observed_;
  std::map<ValueId, Histogram> histograms_;      // By the owner of the scale.
  std::map<ValueId, std::vector<double>> sums_;  // Of each sample's channel means.
  int samples_ = 0;
};

}  // namespace

std::vector<Value> Replay(const Graph& graph, Builder& b) {
  std::vector<Value> values(graph.values.size());
  for (const ValueId id : graph.inputs) values[id] = b.Input(graph.type(id));
  for (size_t id = 0; id < values.size(); ++id) {
    if (graph.values[id].is_stored()) values[id] = b.Const(*graph.values[id].constant);
  }
  for (const Node& node : graph.nodes) {
    b.SetOrigin(node.origin);
    std::vector<Value> operands;
    for (const ValueId id : node.operands) operands.push_back(values[id]);
    const std::vector<Value> results = b.AddMany(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) values[node.results[i]] = results[i];
  }
  return values;
}

Value EnergyOf(Value x) {
  return Reduce(Cast(ReshapeTo(x * x, {-1}), DType::kF64), Combine::kSum, {0});
}

Model ProbeOf(const Model& model, const std::vector<Value>& values, std::vector<Value> outputs) {
  Model probe{.inputs = model.inputs, .states = model.states};
  for (size_t i = 0; i < outputs.size(); ++i) probe.outputs.push_back({fmt::format("o{}", i)});
  for (size_t i = model.outputs.size(); i < model.graph.outputs.size(); ++i) {
    outputs.push_back(values[model.graph.outputs[i]]);
  }
  probe.graph = outputs.at(0).builder().Finish(outputs);
  return probe;
}

Calibration Calibrate(const Model& model, const Plan& plan, const Options& options,
                      const RunSamples& run) {
  Calibrator calibrator(model, plan, options);
  run(calibrator.Probe(), [&](const std::vector<Tensor>& outputs) { calibrator.Take(outputs); });
  return calibrator.Finish();
}

}  // namespace ingot::quantize
