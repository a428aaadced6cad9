#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ingot {

// Ingot's target for one of TVM's target strings ("c -keys=arm_cpu,cpu -mcpu=cortex-m4") or for a
// board that only microTVM names ("teensy41"). Nothing for any other text.
std::optional<std::string> TranslateTvmTarget(std::string_view text);

}  // namespace ingot
