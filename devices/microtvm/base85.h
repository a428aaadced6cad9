#pragma once

#include <string>
#include <string_view>

// Unpadded base 85 in RFC 1924's alphabet, as Python's `b85encode` writes it.
namespace ingot::microtvm {

std::string EncodeBase85(std::string_view bytes);
// Throws `invalid-input` for text that is not base 85.
std::string DecodeBase85(std::string_view text);

}  // namespace ingot::microtvm
