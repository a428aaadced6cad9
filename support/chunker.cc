#include "support/chunker.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace ingot {
namespace {

// The gear hash's value for each byte: the first outputs of SplitMix64 from a seed of zero.
constexpr std::array<uint64_t, 256> kGear = [] {
  std::array<uint64_t, 256> gear{};
  uint64_t state = 0;
  for (uint64_t& value : gear) {
    value = state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    value ^= value >> 31;
  }
  return gear;
}();

// A chunk ends where the hash's top 15 bits are zero: on average 32 KiB after the minimum.
constexpr uint64_t kChunkBoundary = uint64_t{1} << (64 - 15);

Fingerprint CanonicalFingerprint(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return std::bit_cast<Fingerprint>(canonical);
}

}  // namespace

Fingerprinter::Fingerprinter()
    : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

std::string Fingerprinter::Of(std::string_view data) {
  const Fingerprint fingerprint = CanonicalFingerprint(XXH3_128bits(data.data(), data.size()));
  return {fingerprint.begin(), fingerprint.end()};
}

void Fingerprinter::Update(std::string_view data) {
  XXH3_128bits_update(state_.get(), data.data(), data.size());
}

Fingerprint Fingerprinter::Take() {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  XXH3_128bits_reset(state_.get());
  return CanonicalFingerprint(hash);
}

void Chunker::Update(std::string_view data) {
  while (!data.empty()) {
    const size_t limit = std::min<size_t>(data.size(), kMaxChunkBytes - size_);
    size_t taken = std::min<size_t>(limit, size_ < kMinChunkBytes ? kMinChunkBytes - size_ : 0);
    uint64_t rolling = rolling_;
    bool boundary = false;
    while (taken < limit) {
      rolling = 2 * rolling + kGear[static_cast<uint8_t>(data[taken++])];
      if (rolling < kChunkBoundary) {
        boundary = true;
        break;
      }
    }
    rolling_ = rolling;
    fingerprinter_.Update(data.substr(0, taken));
    size_ += taken;
    data.remove_prefix(taken);
    if (boundary || size_ == kMaxChunkBytes) EndChunk();
  }
}

void Chunker::EndChunk() {
  chunks_.push_back({fingerprinter_.Take(), std::exchange(size_, 0)});
  rolling_ = 0;
}

std::vector<Chunk> Chunker::Finish() {
  if (size_ > 0) EndChunk();
  return std::move(chunks_);
}

ChunkedFile ChunkedFile::Divide(uint64_t size, ReadRange read) {
  Chunker chunker;
  read(0, size, [&](std::string_view piece) { chunker.Update(piece); });
  return {chunker.Finish(), std::move(read)};
}

}  // namespace ingot
