#include "client/cli/chunk_memory.h"

#include <cstring>
#include <optional>
#include <utility>

#include <unistd.h>
#include <algorithm>
#include "support/diagnostic.h"
#include "support/locations.h"

namespace ingot::cli {
namespace {

// The newest list takes its place, so there is nothing to clean up. Nothing for a small file.
std::optional<Path> ChunkListPlace(const Digest& digest, uint64_t size) {
  const std::optional<Path> folder = NamedCacheDir() ? NamedCacheDir() : UserCacheDir();
  if (!folder || size < kLeastBytesToKeepChunks) return std::nullopt;
  return *folder / "ingot-chunks-1" / digest.Hex().substr(0, 2);
}

// Starts the file, and ties the list to its digest.
std::string ChunkListSeal(const Digest& digest, std::string_view list) {
  return Fingerprinter::Of(std::string(digest.raw()).append(list));
}

}  // namespace

void RememberChunks(const Digest& digest, const std::vector<Chunk>& chunks) try {
  uint64_t size = 0;
  for (const Chunk& chunk : chunks) size += chunk.size;
  const std::optional<Path> place = ChunkListPlace(digest, size);
  const std::string_view list(reinterpret_cast<const char*>(chunks.data()),
                              chunks.size() * sizeof(Chunk));
  if (place) WriteFile(*place, ChunkListSeal(digest, list).append(list));
} catch (const Error&) {
  return;  // The cache folder cannot take it.
}

ChunkedFile RecallOrDivide(const Digest& digest, uint64_t size, ReadRange read) {
  const std::optional<Path> place = ChunkListPlace(digest, size);
  const std::string text = place && access(place->c_str(), R_OK) == 0 ? ReadFile(*place) : "";
  const std::string_view list =
      std::string_view(text).substr(std::min(text.size(), sizeof(Fingerprint)));
  if (!text.starts_with(ChunkListSeal(digest, list)))
    return ChunkedFile::Divide(size, std::move(read));
  std::vector<Chunk> chunks(list.size() / sizeof(Chunk));
  std::memcpy(chunks.data(), list.data(), chunks.size() * sizeof(Chunk));
  return {std::move(chunks), std::move(read)};
}

}  // namespace ingot::cli
