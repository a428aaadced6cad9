#pragma once

// Files whose blocks are entries of their own. Files share the blocks that they have in common, and
// a new one is made from kept blocks without hashing or writing those again.

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/team_files.h"
#include "support/side_jobs.h"

namespace ingot::cache {

// One team's files of blocks, by the digest of their lists of pieces. As private as TeamFiles.
class BlockFiles {
 public:
  BlockFiles(Store& store, std::string team) : store_(store), team_(std::move(team)) {}

  class Writer;
  // Stores what `produce` writes. The result is readable even if the store could not keep it.
  StoredFile Add(const std::function<void(Writer&)>& produce) const;

  // Nothing unless all of its blocks are there.
  std::optional<StoredFile> Find(const Digest& digest) const;
  void Touch(const Digest& digest) const;

  // The SHA-256 of a file's bytes: if it has been worked out before, and by reading them.
  std::optional<Digest> KnownWholeDigest(const Digest& digest) const;
  Digest HashWhole(const StoredFile& file) const;

 private:
  // Its last part is the version of the value.
  Key KeyOf(std::string_view kind, std::string_view id) const {
    return Key::Of(kind, {team_, id, "1"}).ChargedTo(team_);
  }
  Key BlockKeyOf(const FilePieces& pieces) const {
    return KeyOf("block", NameOfPieces(pieces).raw());
  }
  std::optional<StoredBlock> FindBlock(FilePieces pieces) const;
  // The pieces of each of a file's blocks; none if it is not stored.
  std::vector<FilePieces> BlocksOf(const Digest& digest) const;

  Store& store_;
  std::string team_;
};

class BlockFiles::Writer final : public BlockWriter {
 public:
  bool keeps_blocks() const override { return true; }
  void EndBlock(const std::string& key, const std::string& note) override;
  std::vector<std::string> Recall(const std::vector<std::string>& keys) override;
  // Throws `internal` if Recall has not found it.
  void Repeat(const std::string& key) override;
  void Repeat(const StoredBlock& block);

 private:
  friend class BlockFiles;

  explicit Writer(const BlockFiles& files);
  void Add(std::string_view data);
  std::function<void()> TakeHashJob();
  void StoreBlock(const std::string& key, const std::string& note);

  const BlockFiles& files_;
  std::map<std::string, StoredBlock> recalled_;
  std::vector<StoredBlock> blocks_;
  // The block that is being written.
  std::optional<BlobWriter> value_;
  std::deque<FilePiece> pieces_;  // The last few are still being hashed, on other cores.
  std::string unhashed_;
  SideJobs hashing_;
};

}  // namespace ingot::cache
