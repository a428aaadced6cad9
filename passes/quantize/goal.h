#pragma once

#include <set>

#include "passes/quantize/quantize.h"

// Meeting a limit on flash or on error, layer by layer.
namespace ingot::quantize {

// The root mean square of the difference between the outputs of two forms of a model on the
// samples, over that of the outputs of `exact`. Of several outputs, the worst counts.
double MeasureError(const Model& exact, const Graph& rounded, const RunSamples& run);

// The largest count from 0 to `most` for which `error` is within the limit, if it grows with the
// count and is within the limit at 0. It asks a few times only, so that may be a little too low.
int64_t MostWithin(double limit, int64_t most, const std::function<double(int64_t)>& error);

// Gives each layer's weights a precision: the smallest that keep the error within `max_error`, or
// without one, the most exact that fit the device. Throws `does-not-fit` if both cannot be had.
Result ChoosePrecisions(const Model& model, const NodeTypes& types,
                        const std::set<std::string>& float_origins, double max_error,
                        const Device& device, const RunSamples& run);

}  // namespace ingot::quantize
