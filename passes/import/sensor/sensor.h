#pragma once

#include <string_view>
#include <vector>

#include "passes/ir/build.h"
#include "support/diagnostic.h"

// What lies between a sensor and a model's first input. Bad options throw `invalid-option`.
namespace ingot::sensor {

// The model, taking `step` new positions along `axis` in each run. Notes say which layers must
// still run on their whole window.
Model Streamed(const Model& model, int axis, int64_t step, std::vector<Diagnostic>& notes);

// The model, with each state that is a sliding history renewed in place.
Model WithSlidingStates(const Model& model);

// `front`, whose outputs become the first inputs of `model`.
Model Chained(const Model& front, const Model& model);

// A model to go in front of `model`, from a flag's "KIND,NAME=VALUE,...". Without `ample_memory`,
// it holds one frame's spectrum at a time.
Model AudioFrontEnd(std::string_view text, const Model& model, bool ample_memory);
// `defaults` are settings that `text` overrides.
Model CameraFrontEnd(std::string_view text, std::string_view defaults, const Model& model);

// The real numbers `x` as a tensor of `port` and `type` holds them.
Value StoredAs(Value x, const Port& port, DType type);

}  // namespace ingot::sensor
