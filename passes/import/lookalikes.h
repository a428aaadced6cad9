#pragma once

#include <string_view>

// Files that are passed by mistake, told by their first bytes.
namespace ingot {

struct Lookalike {
  std::string_view magic, what, fix;
};

// Text that a checkout or a download left in place of a file, or null. No weights start like it.
const Lookalike* FindStandIn(std::string_view file);
// The same, or a format that is not a model's.
const Lookalike* FindLookalike(std::string_view file);

inline constexpr std::string_view kExportModel = "export the model as .tflite or .onnx";

}  // namespace ingot
