#include "passes/import/onnx/operators/common.h"

namespace ingot::onnx_import {
namespace {

Value NegativeLogLikelihood(const Call& call, Value log_probabilities) {
  Value target = call.input(1), ignored;
  if (call.Has("ignore_index")) {
    ignored = Equal(target, static_cast<double>(call.Int("ignore_index")));
    target = Select(ignored, 0.0, target);
  }
  target = IndicesInto(log_probabilities, 1, target);
  const Value picked = Squeeze(GatherElements(log_probabilities, Unsqueeze(target, 1), 1), 1);
  Value weight =
      call.has(2) ? CheckedGather(call.input(2), target, 0) : Full(call.b(), picked.type(), 1);
  Value loss = -picked * weight;
  if (ignored) {
    weight = Select(ignored, 0.0, weight);
    loss = Select(ignored, 0.0, loss);
  }
  const std::string_view reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return loss;
  const Value total = Reduce(loss, Combine::kSum, AxesFrom(loss, 0), false);
  return reduction == "sum" ? total
                            : total / Reduce(weight, Combine::kSum, AxesFrom(weight, 0), false);
}

Results DefineSoftmaxCrossEntropyLoss(const Call& call) {
  const Value log_probabilities = LogSoftmax(call.input(0), 1);
  return {NegativeLogLikelihood(call, log_probabilities), log_probabilities};
}

}  // namespace

Operators LossOperators() {
  return {
      {"NegativeLogLikelihoodLoss", 12,
       [](const Call& c) { return NegativeLogLikelihood(c, c.input(0)); }},
      {"SoftmaxCrossEntropyLoss", 12, DefineSoftmaxCrossEntropyLoss},
  };
}

}  // namespace ingot::onnx_import
