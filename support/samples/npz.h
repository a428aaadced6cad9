#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/tensor.h"

namespace ingot {

bool IsNpz(std::string_view file);

// The arrays of NumPy's zip format, stored or compressed, by name and in the file's order. Any
// bytes are safe to pass: what cannot be read throws `invalid-input`.
std::vector<std::pair<std::string, Tensor>> ParseNpz(const Bytes& file);

}  // namespace ingot
