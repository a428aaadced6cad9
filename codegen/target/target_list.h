#pragma once

#include <string_view>
#include <vector>

#include "codegen/target/target.h"

namespace ingot {

// The targets of a list such as "x86-64-v3,x86-64-v4+vnni", which one program holds, from the least
// to the best. Empty if `text` is no list. Throws `invalid-option`. ParseTarget gives the least.
std::vector<Target> ParseTargetList(std::string_view text);

}  // namespace ingot
