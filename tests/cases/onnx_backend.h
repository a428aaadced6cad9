#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace ingot::test {

struct BackendOutcome {
  enum class Kind : uint8_t { kPassed, kOutOfScope, kRefused, kWrong };
  Kind kind;
  std::string detail;
};

// Imports and interprets one of ONNX's backend tests: a folder with model.onnx and
// test_data_set_0/. Inputs that the importer says decide a shape are bound. A test is in scope if
// it is repeatable and its inputs and outputs are tensors of plain numbers.
BackendOutcome InterpretBackendTest(const Path& folder);

// The same, once for each size that the inputs have, and once for each axis of the first input,
// with those axes compiled for a range around their size. The inputs' gaps hold large numbers.
std::vector<BackendOutcome> InterpretWithinRanges(const Path& folder);

}  // namespace ingot::test
