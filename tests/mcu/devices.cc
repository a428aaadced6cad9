#include "tests/mcu/devices.h"

#include <algorithm>
#include <cstdlib>

namespace ingot::test {

const std::vector<Device>& Devices() {
  static const std::vector<Device> kDevices = {
      {"M4", "cortex-m4", {}, 24},
      {"M7ClangO0", "cortex-m7", {.compiler = "clang", .optimization = "-O0"}, 10},
      {"M33Os", "cortex-m33", {.optimization = "-Os"}, 4},
      {"M55Clang", "cortex-m55", {.compiler = "clang"}, 14},
      {"M55O0", "cortex-m55", {.optimization = "-O0"}, 6},
      {"M0plus", "cortex-m0plus", {}, 8},
      {"M0plusClangO0", "cortex-m0plus", {.compiler = "clang", .optimization = "-O0"}, 4},
      {"M3", "cortex-m3", {}, 4},
      {"Riscv", "rv32imac", {}, 4},
      {"C", "c", {.optimization = "-O0", .sanitize = true}, 6},
      {"M4Twin", "cortex-m4", {.device = "host", .optimization = "-O0", .sanitize = true}, 10},
      {"M55Twin", "cortex-m55", {.device = "host", .optimization = "-O0", .sanitize = true}, 6},
      {"M0plusTwin",
       "cortex-m0plus",
       {.device = "host", .optimization = "-O0", .sanitize = true},
       4},
      {"Esp32", "esp32", {}, 8},
  };
  return kDevices;
}

void OnDevice::ExpectExact(std::string_view emitter, int cases,
                           const std::function<Model(Random&)>& make, const std::string& forced) {
  const char* rounds = std::getenv("INGOT_MCU_ROUNDS");
  const auto device = std::find_if(Devices().begin(), Devices().end(), [](const Device& d) {
    return d.label.starts_with(GetParam().label);
  });
  for (int round = 0; round < (rounds != nullptr ? std::stoi(rounds) : 1) && !HasFailure();
       ++round) {
    const auto seed = static_cast<uint32_t>(100 * round + (device - Devices().begin()));
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    std::vector<Model> models;
    while (std::ssize(models) < cases) models.push_back(make(random));
    const auto choose = [&](const Emitter&, const std::vector<Knob>& knobs, Settings& schedule) {
      if (forced.empty() && random.Int(0, 1) == 0) return;
      EXPECT_TRUE(forced.empty() || schedule.contains(forced));
      for (const Knob& knob : knobs) {
        schedule[knob.name] =
            knob.choices[random.Int(knob.name == forced, std::ssize(knob.choices) - 1)];
      }
    };
    const Check check = {.compiler = {.target = GetParam().target},
                         .runner = GetParam().runner,
                         .choose_schedule = choose,
                         .seed = seed};
    for (const Checked& checked : ExpectMatchInterpreter(models, check)) {
      const auto& layers = checked.layers();
      EXPECT_TRUE(std::any_of(layers.begin(), layers.end(),
                              [&](const auto& layer) { return layer.emitter == emitter; }));
    }
  }
}

std::string DeviceLabel(const testing::TestParamInfo<Device>& info) { return info.param.label; }

void PrintTo(const Device& device, std::ostream* out) { *out << device.label; }

int32_t RandomZeroPoint(Random& random, DType type) {
  if (SizeOf(type) > 1) return 0;
  return static_cast<int32_t>(random.Int(0, 1) == 0 ? LowestOf(type)
                                                    : random.Int(LowestOf(type), HighestOf(type)));
}

Requantize RandomOutput(Random& random, DType type, std::vector<Rescale> rescales) {
  Requantize output = {.rescales = std::move(rescales),
                       .zero_point = RandomZeroPoint(random, type),
                       .min = static_cast<int32_t>(LowestOf(type)),
                       .max = static_cast<int32_t>(HighestOf(type))};
  if (random.Int(0, 2) == 0) output.min = output.zero_point;
  if (random.Int(0, 7) == 0)
    output.max = static_cast<int32_t>(random.Int(output.zero_point, output.max));
  return output;
}

}  // namespace ingot::test
