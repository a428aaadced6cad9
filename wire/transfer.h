#pragma once

// Both ends of the Transfer protocol in common.proto, over any stream that can carry it.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ingot/v1/common.pb.h"
#include "support/bytes.h"
#include "support/chunker.h"
#include "support/pieces.h"

namespace ingot::wire {

// Carries Transfer messages. Both methods throw if the stream ends.
class TransferLink {
 public:
  virtual ~TransferLink() = default;

  virtual void SendTransfer(v1::Transfer transfer) = 0;
  // The next part of the answer to our request.
  virtual v1::Transfer ReceiveTransfer() = 0;
};

bool IsRequest(const v1::Transfer& transfer);

// A file that the peer may ask for.
struct OfferedFile {
  uint64_t size = 0;
  ReadRange read;
  std::function<std::vector<Chunk>()> chunks;
  FilePieces pieces;  // If it is named by them.
};

// Sends the whole answer to `request`. If `open` or the file throws, that is the answer.
void AnswerTransfer(const v1::Transfer& request, const std::function<OfferedFile()>& open,
                    TransferLink& link);

// Takes the peer's answers about one file. Throws `file-changed` if the peer cannot read it.
class PeerFile {
 public:
  PeerFile(TransferLink& link, const v1::File& file) : link_(link), file_(file) {}

  std::vector<Chunk> FetchChunks();
  // Those of a file that is named by them, checked against its name.
  FilePieces FetchPieces();

  // The most that one request may hold.
  static constexpr size_t kMostRanges = 16384;
  // Read must then take all of their bytes, in order.
  void Ask(v1::RangesRequest ranges);
  void Read(uint64_t size, const Append& append);
  // As Read, in the parts in which they came.
  std::vector<Bytes> Take(uint64_t size);

 private:
  Bytes TakePart(uint64_t most);
  v1::Transfer Receive(v1::Transfer::StepCase expected);

  TransferLink& link_;
  const v1::File file_;
  uint64_t due_ = 0;
  Bytes received_;
};

// Gets one file from the peer, reusing chunks of files that are already here.
//
// The caller checks the result against its digest. After a mismatch it calls Reset and reads
// again: then a stale basis cannot be the cause.
class Download {
 public:
  // Fetches the chunk list, unless the file is too small to gain by it.
  Download(TransferLink& link, const v1::File& file);

  const std::vector<Chunk>& chunks() const { return chunks_; }
  void AddBasis(const ChunkedFile& basis);
  // Forgets every basis. Returns whether any was in use.
  bool Reset();

  // Passes the file to `append`, in order. Throws `file-changed` if the peer cannot read it.
  void Read(const Append& append);

 private:
  struct Run {
    int basis = -1;  // Or the peer, if negative.
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  std::vector<Run> Plan() const;

  PeerFile peer_;
  uint64_t size_;
  std::vector<Chunk> chunks_;
  std::multimap<Fingerprint, size_t> missing_;  // To the chunk's index.
  std::vector<ReadRange> bases_;
  std::vector<Run> sources_;  // One per chunk.
};

}  // namespace ingot::wire
