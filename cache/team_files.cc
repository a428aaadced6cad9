#include "cache/team_files.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "support/side_hasher.h"

namespace ingot::cache {
namespace {

constexpr size_t kSampleSize = 32;
constexpr size_t kMostSimilarFiles = 3;

std::set<std::string> SampleOf(const std::vector<Chunk>& chunks) {
  std::set<std::string> sample;
  for (const Chunk& chunk : chunks) {
    sample.emplace(chunk.fingerprint.begin(), chunk.fingerprint.end());
    if (sample.size() > kSampleSize) sample.erase(std::prev(sample.end()));
  }
  return sample;
}

}  // namespace

FilePieces StoredFile::Pieces() const {
  FilePieces pieces;
  for (const StoredBlock& block : blocks)
    pieces.insert(pieces.end(), block.pieces.begin(), block.pieces.end());
  return pieces;
}

std::optional<StoredFile> TeamFiles::Find(const Digest& digest) const {
  std::optional<Blob> blob = store_.Open(KeyOf("file", digest.raw()));
  if (!blob) return std::nullopt;
  return StoredFile{digest, std::move(*blob)};
}

void TeamFiles::Touch(const Digest& digest) const {
  store_.Touch(KeyOf("file", digest.raw()));
  store_.Touch(KeyOf("chunks", digest.raw()));
}

StoredFile TeamFiles::Add(const std::function<void(const Append&)>& produce) const {
  BlobWriter writer = store_.NewWriter();
  SideHasher hasher;
  Chunker chunker;
  produce([&](std::string_view data) {
    // In slices, so that all three passes find the data in the CPU's cache.
    for (size_t offset = 0; offset < data.size(); offset += kMaxChunkBytes) {
      const std::string_view slice = data.substr(offset, kMaxChunkBytes);
      hasher.Update(slice);
      chunker.Update(slice);
      writer.Append(slice);
    }
  });
  const Digest digest = hasher.Finish();
  PutChunks(digest, chunker.Finish());
  return {digest, store_.Put(KeyOf("file", digest.raw()), writer)};
}

std::optional<StoredFile> TeamFiles::AddUpload(
    const Digest& digest, const std::vector<Chunk>& chunks,
    const std::function<void(const Append&)>& produce) const {
  BlobWriter writer = store_.NewWriter();
  SideHasher hasher;
  produce([&](std::string_view data) {
    hasher.Update(data);
    writer.Append(data);
  });
  if (hasher.Finish() != digest) return std::nullopt;
  PutChunks(digest, chunks);
  for (const std::string& fingerprint : SampleOf(chunks)) {
    store_.Put(KeyOf("sample", fingerprint), digest.raw());
  }
  return StoredFile{digest, store_.Put(KeyOf("file", digest.raw()), writer)};
}

void TeamFiles::PutChunks(const Digest& digest, const std::vector<Chunk>& chunks) const {
  if (chunks.size() < 2) return;  // Quicker to compute than to look up.
  store_.Put(KeyOf("chunks", digest.raw()),
             {reinterpret_cast<const char*>(chunks.data()), chunks.size() * sizeof(Chunk)});
}

ChunkedFile TeamFiles::Chunked(const StoredFile& file) const {
  const std::optional<Bytes> stored = store_.Get(KeyOf("chunks", file.digest.raw()));
  if (!stored) return ChunkedFile::Divide(file.blob.size(), file.blob.Reader());
  std::vector<Chunk> chunks(stored->size() / sizeof(Chunk));
  std::memcpy(chunks.data(), stored->data(), chunks.size() * sizeof(Chunk));
  return {std::move(chunks), file.blob.Reader()};
}

std::vector<ChunkedFile> TeamFiles::Similar(const std::vector<Chunk>& chunks) const {
  std::map<Digest, int> votes;
  for (const std::string& fingerprint : SampleOf(chunks)) {
    const std::optional<Bytes> holder = store_.Get(KeyOf("sample", fingerprint));
    if (const auto digest = holder ? Digest::FromRaw(holder->view()) : std::nullopt)
      ++votes[*digest];
  }
  std::vector<ChunkedFile> files;
  while (!votes.empty() && files.size() < kMostSimilarFiles) {
    const auto best =
        std::max_element(votes.begin(), votes.end(),
                         [](const auto& a, const auto& b) { return a.second < b.second; });
    if (const std::optional<Blob> blob = store_.OpenUnchecked(KeyOf("file", best->first.raw())))
      files.push_back(Chunked({best->first, *blob}));
    votes.erase(best);
  }
  return files;
}

}  // namespace ingot::cache
