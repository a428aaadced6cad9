#include "wire/transfer.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "support/diagnostic.h"
#include "wire/convert.h"

namespace ingot::wire {
namespace {

constexpr size_t kDataBytesPerMessage = 512 << 10;
constexpr size_t kChunksPerPage = 16384;
constexpr uint32_t kLargestPeerChunk = 1 << 20;
// Bounds the memory that a peer's chunk list can take. Ours reach this at 128 GiB or more.
constexpr size_t kMostChunks = 1 << 22;

v1::Transfer TransferOf(const std::string& sha256) {
  v1::Transfer transfer;
  transfer.set_sha256(sha256);
  return transfer;
}

void SendChunkList(const std::string& sha256, std::span<const Chunk> chunks, TransferLink& link) {
  do {
    v1::Transfer transfer = TransferOf(sha256);
    v1::ChunkListPage& page = *transfer.mutable_chunk_list();
    for (const Chunk& chunk : chunks.first(std::min(chunks.size(), kChunksPerPage))) {
      page.add_sizes(chunk.size);
      page.mutable_fingerprints()->append(chunk.fingerprint.data(), chunk.fingerprint.size());
    }
    chunks = chunks.subspan(page.sizes_size());
    page.set_last(chunks.empty());
    link.SendTransfer(std::move(transfer));
  } while (!chunks.empty());
}

void SendPieceList(const std::string& sha256, std::string_view list, TransferLink& link) {
  if (list.empty()) Fail(kProtocolError, "that file is not named by its pieces");
  for (size_t offset = 0; offset < list.size(); offset += kDataBytesPerMessage) {
    v1::Transfer transfer = TransferOf(sha256);
    transfer.set_data(std::string(list.substr(offset, kDataBytesPerMessage)));
    link.SendTransfer(std::move(transfer));
  }
}

void SendRanges(const v1::Transfer& request, const OfferedFile& file, TransferLink& link) {
  const v1::RangesRequest& ranges = request.want_ranges();
  if (ranges.offsets_size() != ranges.sizes_size()) {
    Fail(kProtocolError, "the lists of offsets and sizes differ in length");
  }
  std::string data;
  const auto flush = [&] {
    v1::Transfer transfer = TransferOf(request.sha256());
    transfer.set_data(std::exchange(data, {}));
    link.SendTransfer(std::move(transfer));
  };
  for (int i = 0; i < ranges.offsets_size(); ++i) {
    uint64_t left = ranges.sizes(i);
    if (ranges.offsets(i) > file.size || left > file.size - ranges.offsets(i)) {
      Fail(kProtocolError, "a range lies outside the file");
    }
    file.read(ranges.offsets(i), left, [&](std::string_view piece) {
      while (!piece.empty()) {
        if (data.empty()) data.reserve(std::min<uint64_t>(left, kDataBytesPerMessage));
        const size_t count = std::min(piece.size(), kDataBytesPerMessage - data.size());
        data += piece.substr(0, count);
        piece.remove_prefix(count);
        left -= count;
        if (data.size() == kDataBytesPerMessage) flush();
      }
    });
    if (left > 0) Fail(kFileChanged, "it became shorter");
  }
  if (!data.empty()) flush();
}

}  // namespace

bool IsRequest(const v1::Transfer& transfer) {
  return transfer.has_want_chunk_list() || transfer.has_want_ranges() || transfer.has_want_pieces();
}

void AnswerTransfer(const v1::Transfer& request, const std::function<OfferedFile()>& open,
                    TransferLink& link) {
  try {
    const OfferedFile file = open();
    if (request.has_want_chunk_list()) {
      SendChunkList(request.sha256(), file.chunks(), link);
    } else if (request.has_want_pieces()) {
      SendPieceList(request.sha256(), PieceListOf(file.pieces), link);
    } else {
      SendRanges(request, file, link);
    }
  } catch (const Error& error) {
    // If the link is what failed, it throws again.
    v1::Transfer transfer = TransferOf(request.sha256());
    transfer.set_failure(Printable(error.what()));
    link.SendTransfer(std::move(transfer));
  }
}

v1::Transfer PeerFile::Receive(v1::Transfer::StepCase expected) {
  v1::Transfer transfer = link_.ReceiveTransfer();
  if (transfer.has_failure()) {
    Fail(kFileChanged, "a file could not be sent: {}", transfer.failure());
  }
  if (transfer.sha256() != file_.sha256() || transfer.step_case() != expected) {
    Fail(kProtocolError, "a transfer message is not the answer that was due");
  }
  return transfer;
}

std::vector<Chunk> PeerFile::FetchChunks() {
  v1::Transfer request = TransferOf(file_.sha256());
  request.mutable_want_chunk_list();
  link_.SendTransfer(std::move(request));

  std::vector<Chunk> chunks;
  uint64_t total = 0;
  for (bool last = false; !last;) {
    const v1::Transfer answer = Receive(v1::Transfer::kChunkList);
    const v1::ChunkListPage& page = answer.chunk_list();
    if (page.fingerprints().size() != page.sizes_size() * sizeof(Fingerprint) ||
        chunks.size() + page.sizes_size() > kMostChunks) {
      Fail(kProtocolError, "a chunk list is malformed or too long");
    }
    for (int i = 0; i < page.sizes_size(); ++i) {
      Chunk chunk{.size = page.sizes(i)};
      if (chunk.size == 0 || chunk.size > kLargestPeerChunk) {
        Fail(kProtocolError, "a chunk has {} bytes", chunk.size);
      }
      std::memcpy(chunk.fingerprint.data(), &page.fingerprints()[i * sizeof(Fingerprint)],
                  sizeof(Fingerprint));
      total += chunk.size;
      chunks.push_back(chunk);
    }
    last = page.last();
  }
  if (total != file_.size()) Fail(kFileChanged, "a file changed its size while it was being sent");
  return chunks;
}

FilePieces PeerFile::FetchPieces() {
  if (file_.pieces() > kMostChunks) Fail(kProtocolError, "a list of pieces is too long");
  v1::Transfer request = TransferOf(file_.sha256());
  request.mutable_want_pieces();
  link_.SendTransfer(std::move(request));
  due_ = file_.pieces() * sizeof(FilePiece);
  std::string list;
  Read(due_, [&](std::string_view part) { list += part; });

  FilePieces pieces = ParsePieceList(list);
  uint64_t total = 0;
  for (const FilePiece& piece : pieces) {
    if (piece.size == 0 || piece.size > kMostPieceBytes)
      Fail(kProtocolError, "a piece has {} bytes", piece.size);
    total += piece.size;
  }
  if (NameOfPieces(pieces) != DigestOf(file_) || total != file_.size())
    Fail(kFileChanged, "a list of pieces arrived damaged");
  return pieces;
}

void PeerFile::Ask(v1::RangesRequest ranges) {
  if (ranges.sizes().empty()) return;
  for (const uint64_t size : ranges.sizes()) due_ += size;
  v1::Transfer request = TransferOf(file_.sha256());
  *request.mutable_want_ranges() = std::move(ranges);
  link_.SendTransfer(std::move(request));
}

Bytes PeerFile::TakePart(uint64_t most) {
  while (received_.empty()) {
    received_ = Bytes(std::move(*Receive(v1::Transfer::kData).mutable_data()));
    if (received_.size() > due_) Fail(kProtocolError, "more data came than was due");
    due_ -= received_.size();
  }
  Bytes part = received_.Slice(0, most);
  received_ = received_.Slice(part.size(), std::string::npos);
  return part;
}

void PeerFile::Read(uint64_t size, const Append& append) {
  while (size > 0) {
    const Bytes part = TakePart(size);
    append(part.view());
    size -= part.size();
  }
}

std::vector<Bytes> PeerFile::Take(uint64_t size) {
  std::vector<Bytes> parts;
  while (size > 0) size -= parts.emplace_back(TakePart(size)).size();
  return parts;
}

Download::Download(TransferLink& link, const v1::File& file)
    : peer_(link, file), size_(file.size()) {
  if (size_ > kMinChunkBytes) chunks_ = peer_.FetchChunks();
  for (size_t i = 0; i < chunks_.size(); ++i) missing_.emplace(chunks_[i].fingerprint, i);
  Reset();
}

void Download::AddBasis(const ChunkedFile& basis) {
  const size_t were_missing = missing_.size();
  uint64_t offset = 0;
  for (const Chunk& chunk : basis.chunks) {
    auto [match, end] = missing_.equal_range(chunk.fingerprint);
    while (match != end && chunks_[match->second].size == chunk.size) {
      sources_[match->second] = {static_cast<int>(bases_.size()), offset, chunk.size};
      match = missing_.erase(match);
    }
    offset += chunk.size;
  }
  if (missing_.size() < were_missing) bases_.push_back(basis.read);
}

bool Download::Reset() {
  sources_.clear();
  uint64_t offset = 0;
  for (const Chunk& chunk : chunks_) {
    sources_.push_back({.offset = offset, .size = chunk.size});
    offset += chunk.size;
  }
  if (offset < size_) sources_.push_back({.size = size_});
  return !std::exchange(bases_, {}).empty();
}

std::vector<Download::Run> Download::Plan() const {
  std::vector<Run> runs;
  for (const Run& source : sources_) {
    if (!runs.empty() && runs.back().basis == source.basis &&
        runs.back().offset + runs.back().size == source.offset) {
      runs.back().size += source.size;
    } else {
      runs.push_back(source);
    }
  }
  return runs;
}

void Download::Read(const Append& append) {
  const std::vector<Run> plan = Plan();
  for (std::span<const Run> rest = plan; !rest.empty();) {
    const std::span<const Run> batch = rest.first(std::min(rest.size(), PeerFile::kMostRanges));
    rest = rest.subspan(batch.size());

    v1::RangesRequest ranges;
    for (const Run& run : batch) {
      if (run.basis >= 0) continue;
      ranges.add_offsets(run.offset);
      ranges.add_sizes(run.size);
    }
    peer_.Ask(std::move(ranges));

    for (const Run& run : batch) {
      if (run.basis >= 0) {
        bases_[run.basis](run.offset, run.size, append);
      } else {
        peer_.Read(run.size, append);
      }
    }
  }
}

}  // namespace ingot::wire
