#pragma once

// Dividing files into chunks whose boundaries follow the content, so that an edit, even one that
// moves everything after it, changes only the chunks around it.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/file_sink.h"

struct XXH3_state_s;

namespace ingot {

// An XXH3-128 value. Quick, and good against accidents but not against intent.
using Fingerprint = std::array<char, 16>;

class Fingerprinter {
 public:
  // The fingerprint's 16 bytes.
  static std::string Of(std::string_view data);

  Fingerprinter();
  void Update(std::string_view data);
  // Returns the fingerprint so far, and starts again.
  Fingerprint Take();

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

struct Chunk {
  Fingerprint fingerprint{};
  uint32_t size = 0;

  bool operator==(const Chunk&) const = default;
};

// Chunks average 64 KiB. A file's last chunk may be under the minimum.
inline constexpr uint32_t kMinChunkBytes = 32 << 10;
inline constexpr uint32_t kMaxChunkBytes = 256 << 10;

// Divides a file piece by piece. The result does not depend on the pieces' sizes.
class Chunker {
 public:
  void Update(std::string_view data);
  std::vector<Chunk> Finish();

 private:
  void EndChunk();

  std::vector<Chunk> chunks_;
  Fingerprinter fingerprinter_;
  uint32_t size_ = 0;
  uint64_t rolling_ = 0;
};

// Passes a range of a file to `append`, in pieces. Passes fewer bytes if the file has shrunk.
using ReadRange = std::function<void(uint64_t offset, uint64_t size, const Append& append)>;

// A file that can be read chunk by chunk.
struct ChunkedFile {
  std::vector<Chunk> chunks;
  ReadRange read;

  // Reads the file to divide it.
  static ChunkedFile Divide(uint64_t size, ReadRange read);
};

}  // namespace ingot
