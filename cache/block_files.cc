// The entries:
//   block    By the digest of its list of pieces: the bytes.
//   blocks   By a file's digest: each block's list of pieces.
//   packed   By a writer's key: the block's list of pieces, and its note.
//   whole    By a file's digest: the SHA-256 of its bytes.

#include "cache/block_files.h"

#include <utility>

#include "support/plain_data.h"

namespace ingot::cache {
namespace {

// A large block is an open file while it is in use. What comes after this many is one more block.
constexpr size_t kMostBlocks = 600;
constexpr size_t kBytesPerHashJob = size_t{4} * kMostPieceBytes;

StoredFile JoinBlocks(std::vector<StoredBlock> blocks) {
  StoredFile file{.blocks = std::move(blocks)};
  std::vector<Blob> parts;
  for (const StoredBlock& block : file.blocks) parts.push_back(block.blob);
  file.digest = NameOfPieces(file.Pieces());
  file.blob = Blob(std::move(parts));
  return file;
}

}  // namespace

StoredFile BlockFiles::Add(const std::function<void(Writer&)>& produce) const {
  Writer writer(*this);
  produce(writer);
  writer.StoreBlock("", "");
  StoredFile file = JoinBlocks(std::move(writer.blocks_));
  std::vector<std::string> lists;
  for (const StoredBlock& block : file.blocks) lists.emplace_back(PieceListOf(block.pieces));
  store_.Put(KeyOf("blocks", file.digest.raw()), EncodePlain(lists));
  return file;
}

std::vector<FilePieces> BlockFiles::BlocksOf(const Digest& digest) const {
  std::vector<FilePieces> blocks;
  if (const std::optional<Bytes> stored = store_.Get(KeyOf("blocks", digest.raw()))) {
    for (const std::string& list : DecodePlain<std::vector<std::string>>(stored->view()))
      blocks.push_back(ParsePieceList(list));
  }
  return blocks;
}

std::optional<StoredBlock> BlockFiles::FindBlock(FilePieces pieces) const {
  std::optional<Blob> blob = store_.Open(BlockKeyOf(pieces));
  if (!blob) return std::nullopt;
  return StoredBlock{std::move(pieces), std::move(*blob)};
}

std::optional<StoredFile> BlockFiles::Find(const Digest& digest) const {
  const std::vector<FilePieces> lists = BlocksOf(digest);
  std::vector<StoredBlock> blocks(lists.size());
  std::atomic<bool> is_whole = !lists.empty();
  ForEachInParallel(lists.size(), [&](size_t i) {
    if (std::optional<StoredBlock> block = is_whole ? FindBlock(lists[i]) : std::nullopt) {
      blocks[i] = std::move(*block);
    } else {
      is_whole = false;
    }
  });
  if (!is_whole) return std::nullopt;
  return JoinBlocks(std::move(blocks));
}

void BlockFiles::Touch(const Digest& digest) const {
  for (const FilePieces& pieces : BlocksOf(digest)) store_.Touch(BlockKeyOf(pieces));
}

std::optional<Digest> BlockFiles::KnownWholeDigest(const Digest& digest) const {
  return Digest::FromRaw(store_.Get(KeyOf("whole", digest.raw())).value_or(Bytes()).view());
}

Digest BlockFiles::HashWhole(const StoredFile& file) const {
  Hasher hasher;
  file.blob.Read([&](std::string_view piece) { hasher.Update(piece); });
  if (!file.blob.IsIntact()) Fail(code::kUnavailable, "a cached file was damaged while in use");
  const Digest whole = hasher.Finish();
  store_.Put(KeyOf("whole", file.digest.raw()), whole.raw());
  return whole;
}

BlockFiles::Writer::Writer(const BlockFiles& files)
    : BlockWriter([this](std::string_view data) { Add(data); }), files_(files) {}

void BlockFiles::Writer::Add(std::string_view data) {
  if (data.empty()) return;
  if (!value_) value_.emplace(files_.store_.incoming());
  while (!data.empty()) {
    const std::string_view part = data.substr(0, kBytesPerHashJob - unhashed_.size());
    data.remove_prefix(part.size());
    if (part.size() >= kMostPieceBytes) unhashed_.reserve(kBytesPerHashJob);
    unhashed_ += part;
    if (unhashed_.size() == kBytesPerHashJob) hashing_.Start(TakeHashJob());
    value_->Append(part);
  }
}

std::function<void()> BlockFiles::Writer::TakeHashJob() {
  std::vector<FilePiece*> places;
  while (places.size() * kMostPieceBytes < unhashed_.size())
    places.push_back(&pieces_.emplace_back());
  return [places, data = std::exchange(unhashed_, {})] {
    for (size_t i = 0; i < places.size(); ++i)
      *places[i] =
          FilePiece::Of(std::string_view(data).substr(i * kMostPieceBytes, kMostPieceBytes));
  };
}

void BlockFiles::Writer::EndBlock(const std::string& key, const std::string& note) {
  if (blocks_.size() < kMostBlocks) StoreBlock(key, note);
}

void BlockFiles::Writer::StoreBlock(const std::string& key, const std::string& note) {
  if (!value_) return;
  TakeHashJob()();
  hashing_.Finish();
  FilePieces pieces(pieces_.begin(), pieces_.end());
  pieces_.clear();
  Store& store = files_.store_;
  Blob blob = store.Put(files_.BlockKeyOf(pieces), *value_);
  value_.reset();
  if (!key.empty()) {
    store.Put(files_.KeyOf("packed", key),
              EncodePlain(std::pair(std::string(PieceListOf(pieces)), note)));
  }
  blocks_.push_back({std::move(pieces), std::move(blob)});
}

std::vector<std::string> BlockFiles::Writer::Recall(const std::vector<std::string>& keys) {
  std::vector<std::string> notes(keys.size());
  std::vector<std::optional<StoredBlock>> blocks(keys.size());
  ForEachInParallel(std::min(keys.size(), kMostBlocks - recalled_.size()), [&](size_t i) {
    const std::optional<Bytes> stored = files_.store_.Get(files_.KeyOf("packed", keys[i]));
    if (!stored) return;
    auto [list, note] = DecodePlain<std::pair<std::string, std::string>>(stored->view());
    blocks[i] = files_.FindBlock(ParsePieceList(list));
    if (blocks[i]) notes[i] = std::move(note);
  });
  for (size_t i = 0; i < keys.size(); ++i) {
    if (blocks[i]) recalled_.emplace(keys[i], std::move(*blocks[i]));
  }
  return notes;
}

void BlockFiles::Writer::Repeat(const std::string& key) {
  const auto found = recalled_.find(key);
  if (found == recalled_.end()) Fail(code::kInternal, "that block was not recalled");
  Repeat(found->second);
}

void BlockFiles::Writer::Repeat(const StoredBlock& block) {
  EndBlock("", "");
  if (blocks_.size() < kMostBlocks) return blocks_.push_back(block);
  block.blob.Read(append);
  if (!block.blob.IsIntact()) Fail(code::kUnavailable, "a cached file was damaged while in use");
}

}  // namespace ingot::cache
