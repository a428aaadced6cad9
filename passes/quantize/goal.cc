#include "passes/quantize/goal.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "passes/quantize/calibration.h"
#include "passes/quantize/narrowing.h"

namespace ingot::quantize {
namespace {

constexpr Precision kLadder[] = {Precision::kFloat16, Precision::k8Bits, Precision::k4Bits};

// Stops the same error from being written with other last digits on another machine.
double ToThreeDigits(double x) {
  return std::isfinite(x) ? std::stod(fmt::format("{:.3g}", x)) : HUGE_VAL;
}

std::vector<double> SumsOverSamples(const Model& probe, const RunSamples& run) {
  std::vector<double> sums(probe.outputs.size());
  run(probe, [&](const std::vector<Tensor>& outputs) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += outputs[i].ToDoubles()[0];
  });
  return sums;
}

// Layers go down the ladder of precisions one step at a time, in the order of the least noise added
// per byte saved. So one number, how many steps are taken, stands for a whole choice.
class PrecisionSearch {
 public:
  PrecisionSearch(const Model& model, const std::set<std::string>& float_origins,
                  const Device& device, const RunSamples& run)
      : model_(model), device_(device), run_(run) {
    MeasureLayers(float_origins);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      double price = 0;
      for (int rung = 0; rung < 3; ++rung) {
        const int64_t saved = layer.bytes[rung] - layer.bytes[rung + 1];
        if (saved <= 0) continue;
        price = std::max(price, layer.noise[rung] / static_cast<double>(saved));
        steps_.push_back({i, kLadder[rung], saved, price});
      }
    }
    std::ranges::stable_sort(steps_, {}, &Step::price);
  }

  int64_t steps() const { return std::ssize(steps_); }

  double ErrorAt(int64_t count) {
    if (!errors_.contains(count))
      errors_[count] =
          count == 0 ? 0 : MeasureError(model_, ModelAt(count, /*simulate=*/true).graph, run_);
    return errors_[count];
  }

  // The fewest steps from `count` on with which the model fits, or else all.
  int64_t Fitting(int64_t count) const {
    for (int64_t lacking = 0;
         count < steps() && (lacking = -device_.spare_flash(ModelAt(count))) > 0;) {
      while (lacking > 0 && count < steps()) lacking -= steps_[count++].saved;
    }
    return count;
  }

  Result ResultAt(int64_t count, const NodeTypes& types) {
    Result result{.model = ModelAt(count), .error = ErrorAt(count)};
    const std::vector<Precision> precisions = PrecisionsAt(count);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const std::string& node = layers_[i].node;
      result.precisions.push_back({node, types.contains(node) ? types.at(node) : "", precisions[i],
                                   layers_[i].bytes[static_cast<int>(precisions[i])]});
    }
    for (const auto& [taken, error] : errors_) {
      int64_t bytes = 0;
      for (const Layer& layer : layers_) bytes += layer.bytes[0];
      for (int64_t i = 0; i < taken; ++i) bytes -= steps_[i].saved;
      result.trade.push_back({bytes, error});
    }
    return result;
  }

 private:
  struct Layer {
    std::string node;
    std::array<int64_t, 4> bytes = {};  // By Precision.
    std::array<double, 3> noise = {};   // Over its signal, on each rung.
  };
  struct Step {
    size_t layer;
    Precision to;
    int64_t saved;
    double price;
  };

  // Runs each layer at each precision on its exact inputs. One in a loop or a branch cannot be
  // watched, so the error of its weights stands in for that of its results.
  void MeasureLayers(const std::set<std::string>& float_origins) {
    Builder b;
    const std::vector<Value> exact = Replay(model_.graph, b);
    std::vector<Value> energies;
    const auto measure = [&](const Site& old) {
      std::optional<LayerWeights> weights = LayerWeights::Of(old);
      if (!weights || float_origins.contains(old.node.origin)) return Value();
      const Constant constant = weights->values.constant().value();
      if (places_.contains(constant.identity())) return Value();
      b.SetOrigin(old.node.origin);
      weights->values = b.Const(constant);
      const bool is_watched = &old.graph == &model_.graph;
      Site site{old.graph, old.node, old.consumers, b, {}};
      for (const ValueId id : old.node.operands)
        site.operands.push_back(is_watched ? exact[id] : Value());
      const Value signal = is_watched ? exact[old.node.results[0]] : weights->values;
      Layer layer{old.node.origin, {weights->BytesAt(Precision::kFloat32)}};
      std::vector<Value> own = {EnergyOf(signal)};
      for (const Precision precision : kLadder) {
        layer.bytes[static_cast<int>(precision)] = weights->BytesAt(precision);
        const Value rounded = weights->At(precision, device_.gains_by_rounding);
        own.push_back(
            EnergyOf((is_watched ? WithWeights(site, *weights, rounded, true) : rounded) - signal));
      }
      // Only now, since Rewrite passes over a node on whose varying sizes this fails.
      places_.emplace(constant.identity(), layers_.size());
      layers_.push_back(std::move(layer));
      energies.insert(energies.end(), own.begin(), own.end());
      return Value();
    };
    Rewrite(model_.graph, measure);
    if (layers_.empty()) return;
    const std::vector<double> sums = SumsOverSamples(ProbeOf(model_, exact, energies), run_);
    for (size_t i = 0; i < layers_.size(); ++i) {
      for (size_t rung = 0; rung < 3; ++rung) {
        const double noise = sums[4 * i + 1 + rung];
        layers_[i].noise[rung] = noise == 0 ? 0 : ToThreeDigits(noise / sums[4 * i]);
      }
    }
  }

  std::vector<Precision> PrecisionsAt(int64_t count) const {
    std::vector<Precision> precisions(layers_.size(), Precision::kFloat32);
    for (const Step& step : std::span(steps_).first(count)) precisions[step.layer] = step.to;
    return precisions;
  }

  Model ModelAt(int64_t count, bool simulate = false) const {
    const std::vector<Precision> precisions = PrecisionsAt(count);
    const auto chosen = [&](const Site&, const LayerWeights& weights) {
      const auto place = places_.find(weights.values.constant()->identity());
      return place == places_.end() ? Precision::kFloat32 : precisions[place->second];
    };
    Model model = model_;
    model.graph = WithNarrowWeights(model_.graph, {chosen, device_.gains_by_rounding, simulate});
    return model;
  }

  const Model& model_;
  const Device& device_;
  const RunSamples& run_;
  std::vector<Layer> layers_;
  std::map<const void*, size_t> places_;  // In `layers_`, by the identity of the weights.
  std::vector<Step> steps_;
  std::map<int64_t, double> errors_;  // By count of steps.
};

}  // namespace

double MeasureError(const Model& exact, const Graph& rounded, const RunSamples& run) {
  Builder b;
  const std::vector<Value> values = Replay(exact.graph, b);
  std::vector<Value> inputs, energies;
  for (const ValueId id : exact.graph.inputs) inputs.push_back(values[id]);
  const std::vector<Value> outputs = b.Inline(rounded, inputs);
  for (size_t i = 0; i < exact.outputs.size(); ++i) {
    const auto present = [&](Value output) {
      const Value all = Reshape(Cast(output, DType::kF32), {-1});
      const Port& port = exact.outputs[i];
      if (!port.least_shape) return all;
      const Value shape = values[exact.graph.outputs[exact.outputs.size() + port.shape_state]];
      return Select(Less(Iota(b, all.dim(0)), Reduce(shape, Combine::kProduct, {0})), all, 0.0);
    };
    const Value signal = present(values[exact.graph.outputs[i]]);
    energies.push_back(EnergyOf(signal));
    energies.push_back(EnergyOf(present(outputs[i]) - signal));
  }
  const std::vector<double> sums = SumsOverSamples(ProbeOf(exact, values, energies), run);
  double worst = 0;
  for (size_t i = 0; i < sums.size(); i += 2) {
    if (sums[i + 1] != 0) worst = std::max(worst, ToThreeDigits(std::sqrt(sums[i + 1] / sums[i])));
  }
  return worst;
}

int64_t MostWithin(double limit, int64_t most, const std::function<double(int64_t)>& error) {
  constexpr int kMostTrials = 6;
  int64_t good = 0, bad = most + 1;
  for (int trial = 0; trial < kMostTrials && bad - good > 1; ++trial) {
    // The last trial is the far end, if nothing has failed.
    const int64_t count = trial == kMostTrials - 1 && bad > most ? most : (good + bad) / 2;
    (error(count) <= limit ? good : bad) = count;
  }
  return good;
}

Result ChoosePrecisions(const Model& model, const NodeTypes& types,
                        const std::set<std::string>& float_origins, double max_error,
                        const Device& device, const RunSamples& run) {
  if (max_error == 0 && !device.spare_flash) {
    throw Error({.code = code::kInvalidOption,
                 .message = "--quantize auto needs a goal",
                 .hint = "add --max-error, such as 0.01, or --flash-limit"});
  }
  PrecisionSearch search(model, float_origins, device, run);
  const auto error = [&](int64_t count) { return search.ErrorAt(count); };
  const int64_t exact_enough = max_error > 0 ? MostWithin(max_error, search.steps(), error) : 0;
  const int64_t count = device.spare_flash ? search.Fitting(exact_enough) : exact_enough;
  if (max_error > 0 && error(count) > max_error) {
    throw Error(
        {.code = code::kDoesNotFit,
         .message = fmt::format(
             "narrowed to fit the flash, the model has an error of {}, above --max-error {}",
             error(count), max_error),
         .hint = "raise one of the two limits"});
  }
  return search.ResultAt(count, types);
}

}  // namespace ingot::quantize
