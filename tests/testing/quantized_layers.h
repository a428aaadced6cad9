#pragma once

#include "passes/ir/windows.h"
#include "tests/testing/harness.h"

namespace ingot::test {

struct LayerSpec {
  int64_t outputs = 0;  // Zero for a depthwise layer.
  int64_t size = 1;
  int64_t stride = 1;
  bool relu = true;
  // These first output channels have filters of zeros.
  int64_t zero_filters = 0;
};

// An int8 convolution with "same" padding on seeded weights. Zero points are -128 after a ReLU.
Value RandomLayer(Random& random, Value x, const LayerSpec& spec);
// An int8 sum with seeded scales.
Value RandomSum(Random& random, Value a, Value b);

}  // namespace ingot::test
