#pragma once

#include <string>

#include "support/files.h"

namespace ingot::testing {

// Imports and interprets a case: a folder with model.tflite, case.json, and either
// setN/{input,output}_K.npy or the strings that its refusal must name. Runs at most `most_sets`.
// Gives what is wrong, or an empty string.
std::string InterpretCase(const Path& folder, int most_sets);

}  // namespace ingot::testing
