#pragma once

// The chunk lists of the last large files that this user sent or received, in the cache folder.
// Whoever uses a list checks the result against its digest, so a wrong one costs only time.

#include <cstdint>
#include <vector>

#include "support/chunker.h"
#include "support/digest.h"

namespace ingot::cli {

inline constexpr uint64_t kLeastBytesToKeepChunks = 4 << 20;

void RememberChunks(const Digest& digest, const std::vector<Chunk>& chunks);

// As ChunkedFile::Divide, but reads the file only if its list is not remembered.
ChunkedFile RecallOrDivide(const Digest& digest, uint64_t size, ReadRange read);

}  // namespace ingot::cli
