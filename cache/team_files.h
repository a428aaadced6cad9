#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/store.h"
#include "support/chunker.h"
#include "support/digest.h"
#include "support/pieces.h"

namespace ingot::cache {

// A part of a file that is stored by itself, so that other files can share it.
struct StoredBlock {
  FilePieces pieces;
  Blob blob;
};

struct StoredFile {
  Digest digest;  // Of its bytes; or, if it has blocks, of the list of their pieces.
  Blob blob;
  std::vector<StoredBlock> blocks = {};  // See block_files.h.

  FilePieces Pieces() const;
};

// One team's files in a Store, by the digest of their bytes. No method shows anything of another
// team's files, not even that they exist.
class TeamFiles {
 public:
  TeamFiles(Store& store, std::string team) : store_(store), team_(std::move(team)) {}

  std::optional<StoredFile> Find(const Digest& digest) const;
  void Touch(const Digest& digest) const;

  // Stores what `produce` appends. The result is readable even if the store could not keep it.
  StoredFile Add(const std::function<void(const Append&)>& produce) const;
  // The same for a file that should have this digest; nothing is stored if it does not. `chunks`
  // is its chunk list, or empty. Later uploads can find it by Similar.
  std::optional<StoredFile> AddUpload(const Digest& digest, const std::vector<Chunk>& chunks,
                                      const std::function<void(const Append&)>& produce) const;

  ChunkedFile Chunked(const StoredFile& file) const;

  // Uploaded files that probably share many of these chunks. They may be damaged.
  //
  // Indexing every chunk would take 16,000 entries a gigabyte. Instead a file is indexed under its
  // few smallest fingerprints, a random sample that similar files tend to share (MinHash).
  std::vector<ChunkedFile> Similar(const std::vector<Chunk>& chunks) const;

 private:
  Key KeyOf(std::string_view kind, std::string_view id) const {
    return Key::Of(kind, {team_, id}).ChargedTo(team_);
  }
  void PutChunks(const Digest& digest, const std::vector<Chunk>& chunks) const;

  Store& store_;
  std::string team_;
};

}  // namespace ingot::cache
