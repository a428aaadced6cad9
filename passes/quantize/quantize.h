#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/ir/graph.h"
#include "support/diagnostic.h"

// Post-training quantisation: from a float model to the same narrow weights that an imported model
// may have, and with samples of its inputs, to the same integer operations.
namespace ingot::quantize {

// How a tensor's range is chosen from the values that the samples gave it.
enum class RangeMethod { kLeastError, kMinMax, kPercentile };

// How a layer's weights are stored. 8 bits have a scale per channel, and 4 bits one per block.
enum class Precision : uint8_t { kFloat32, kFloat16, k8Bits, k4Bits };

enum class Scheme : uint8_t { k8a8w, k16a8w, kFloat16, k8w, k4w, kDynamic8w, kDynamic4w, kAuto };
// As --quantize spells them.
inline constexpr std::string_view kSchemeNames[] = {"8a8w", "16a8w", "f16w",  "8w",
                                                    "4w",   "d8a8w", "d8a4w", "auto"};
inline bool HasIntegerActivations(Scheme scheme) { return scheme <= Scheme::k16a8w; }

struct Options {
  Scheme scheme = Scheme::k8a8w;
  // The most that outputs may be off, as a share of their root mean square. Zero for no limit.
  double max_error = 0;
  RangeMethod ranges = RangeMethod::kLeastError;
  double percentile = 99.999;
  // Cancels the mean error that rounding a layer's weights causes.
  bool correct_bias = true;
  bool integer_io = false;
  // Names and operator types of the model's nodes.
  std::vector<std::string> keep_float;

  bool measure_layers = false;  // Fills Result::layers.
  bool export_qdq = false;      // Fills Result::qdq.

  DType activations() const { return scheme == Scheme::k8a8w ? DType::kI8 : DType::kI16; }
};

// What Scheme::kAuto must know of the target.
struct Device {
  bool gains_by_rounding = false;  // Its products are quicker on inputs that are rounded to bytes.
  // The bytes that a model leaves of the flash, or lacks. Null without a limit.
  std::function<int64_t(const Model&)> spare_flash;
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

struct LayerPrecision {
  std::string node, type;
  Precision precision = Precision::kFloat32;
  int64_t weight_bytes = 0;
};

// A choice that was measured on the way to a goal.
struct Trial {
  int64_t weight_bytes = 0;
  double error = 0;
};

struct Result {
  Model model;
  std::vector<LayerError> layers;
  // These four, if there was a goal.
  std::optional<double> error;
  std::vector<LayerPrecision> precisions;
  std::vector<Trial> trade;
  std::vector<std::string> kept_float;  // Nodes.
  std::string qdq;  // An ONNX file with QuantizeLinear and DequantizeLinear nodes.
  std::vector<Diagnostic> warnings;
};

// Throws `invalid-option` for a name in `keep_float` that matches nothing, and `invalid-input` if a
// sample makes a tensor infinite.
Result Quantize(Model model, const NodeTypes& types, const Options& options, const RunSamples& run,
                const Device& device = {});

}  // namespace ingot::quantize
