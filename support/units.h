#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

// Reads "4096", "64K", "1.5M", "20G" or "1T", in either case and with or without "B" or "iB".
// A K is 1024 bytes. Nothing for any other text.
std::optional<int64_t> ParseByteSize(std::string_view text);

// For people: "812 B", "23.8 KiB", "1.2 GiB".
std::string FormatByteSize(int64_t bytes);

}  // namespace ingot
