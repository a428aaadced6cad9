#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct ObjectPart {
  std::string root;  // A global symbol.
  // The first `prefix` in each name becomes `new_prefix`.
  std::string prefix;
  std::string new_prefix;
};

// Cuts an object that has a section for each function and variable into one object for each root
// and what it reaches. A part's bytes do not depend on what else the whole holds, or on its order.
//
// There is no result for a part that shares a section with another, and none at all if the object
// has sections that describe others, such as debug information, or groups of several. Throws
// `tool-failed` if `object` is not ELF.
std::vector<std::optional<std::string>> SplitObject(std::string_view object,
                                                    const std::vector<ObjectPart>& parts);

}  // namespace ingot
