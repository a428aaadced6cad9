#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "passes/ir/graph.h"
#include "support/diagnostic.h"

// Post-training quantisation: from a float model and samples of its inputs to the same integer
// operations that an imported quantised model has.
namespace ingot::quantize {

// How a tensor's range is chosen from the values that the samples gave it.
enum class RangeMethod { kLeastError, kMinMax, kPercentile };

struct Options {
  DType activations = DType::kI8;  // Or int16. Weights are int8, with a scale per output channel.
  RangeMethod ranges = RangeMethod::kLeastError;
  double percentile = 99.999;
  // Cancels the mean error that rounding a layer's weights causes.
  bool correct_bias = true;
  bool integer_io = false;
  bool float_tails = true;  // A layer that feeds only floats may leave its sums unrounded.
  // Names and operator types of the model's nodes.
  std::vector<std::string> keep_float;

  bool measure_layers = false;  // Fills Result::layers.
  bool export_qdq = false;      // Fills Result::qdq.
};

// Runs `probe`, whose inputs and states are the model's, on each sample in turn, and passes on its
// outputs. The same probe must give the same bits on every machine.
using RunSamples =
    std::function<void(const Model& probe, const std::function<void(std::vector<Tensor>)>& take)>;

// The operator type of each of the model's nodes, by the name that is its origin.
using NodeTypes = std::map<std::string, std::string>;

// Signal-to-noise ratios against the float model, in decibels, over all samples.
struct LayerError {
  std::string node, type;
  double alone = 0;        // With exact inputs: what this layer adds.
  double accumulated = 0;  // In the quantised model.
};

struct Result {
  Model model;
  std::vector<LayerError> layers;
  std::string qdq;  // An ONNX file with QuantizeLinear and DequantizeLinear nodes.
  std::vector<Diagnostic> warnings;
};

// Throws `invalid-option` for a name in `keep_float` that matches nothing, and `invalid-input` if a
// sample makes a tensor infinite.
Result Quantize(Model model, const NodeTypes& types, const Options& options, const RunSamples& run);

}  // namespace ingot::quantize
