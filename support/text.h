#pragma once

// Text that people type or edit. It is UTF-8, and may have a byte-order mark and CRLF.

#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace ingot {

// `bytes` without a byte-order mark, and with LF for CRLF. Throws `invalid-input` for UTF-16, which
// is what Windows' shell writes. `name` says whose text it is.
std::string DecodeText(std::string_view bytes, std::string_view name);

// ReadFile, then DecodeText.
std::string ReadTextFile(const Path& path);

// Views of decoded text's lines, blank ones included, without their ends.
std::vector<std::string_view> SplitLines(std::string_view text);

// With its ASCII letters in lower case.
std::string LowerCase(std::string_view text);

// `text` made Printable. If it has more than `limit` bytes, it is first cut between two characters,
// and "..." takes the last three.
std::string Excerpt(std::string_view text, size_t limit);

}  // namespace ingot
