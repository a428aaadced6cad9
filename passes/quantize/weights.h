#pragma once

#include <vector>

#include "passes/quantize/calibration.h"

namespace ingot::quantize {

// The integer weights and bias of a linear step. `input_means` has the mean of each input channel,
// for correcting the bias, or is empty.
IntegerWeights QuantizeWeights(const Graph& graph, const IntegerStep& step, float input_scale,
                               const std::vector<double>& input_means);

}  // namespace ingot::quantize
