#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot {

// The paths and contents of the files in a ZIP or tar archive, in its order. Any bytes are safe to
// pass: damage, a link, or `most_bytes` in all throws `invalid-input`.
std::vector<std::pair<std::string, std::string>> ArchiveMembers(std::string_view bytes,
                                                                uint64_t most_bytes);

}  // namespace ingot
