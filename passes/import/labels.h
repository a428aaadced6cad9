#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The names of classes, as models carry them.
namespace ingot {

// A longer list is left out.
inline constexpr int64_t kMostLabelBytes = 16 << 20;

std::vector<std::string> LabelsOnLines(std::string_view text);
// From a list, or a dictionary by position, of JSON or Python; or from lines, or names between
// commas. Gives none if the text is something else.
std::vector<std::string> LabelsInText(std::string_view text);

}  // namespace ingot
