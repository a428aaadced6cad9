#pragma once

#include <string>
#include <string_view>

namespace ingot {

// `source` with braces around the statement of each one-line `if`, `else`, `for` and `while`, as
// MISRA C requires. Emitters and the runtime stay brief that way.
std::string WithBraces(std::string_view source);

}  // namespace ingot
