#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/testing/harness.h"

namespace ingot::test {

// One way to build and run microcontroller code.
struct Device {
  std::string label;
  std::string target;
  RunnerOptions runner;
  int cases = 0;  // How many random layers of a kind it gets.
};

// Each unit on its core, both compilers, three optimisation levels, and the C twins on the host
// under sanitizers.
const std::vector<Device>& Devices();

class OnDevice : public testing::TestWithParam<Device> {
 protected:
  // Checks seeded random models from `make`, with random schedules for every other kernel, and that
  // `emitter` computed some layer of each. INGOT_MCU_ROUNDS=N repeats that N times with new seeds.
  // The knob `forced`, if named, must be offered, and never gets its first choice.
  static void ExpectExact(std::string_view emitter, int cases,
                          const std::function<Model(Random&)>& make,
                          const std::string& forced = "");
};

std::string DeviceLabel(const testing::TestParamInfo<Device>& info);
void PrintTo(const Device& device, std::ostream* out);

// A zero point that is often at an end of the type's range, as it is after a ReLU.
int32_t RandomZeroPoint(Random& random, DType type);
// Output parameters with the clamps that activations give, and `rescales`.
Requantize RandomOutput(Random& random, DType type, std::vector<Rescale> rescales);

}  // namespace ingot::test
