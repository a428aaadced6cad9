#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/file_memory.h"
#include "ingot/v1/compiler.pb.h"
#include "support/files.h"
#include "wire/transfer.h"

namespace ingot::cli {

// Those of a folder's outputs that are named by their pieces. A piece that one of the files there
// has is copied unread; any other is fetched and checked once, however many outputs hold it.
class PiecedOutputs {
 public:
  explicit PiecedOutputs(Path folder) : folder_(std::move(folder)) {}

  // Returns whether the folder's file differs from `output`.
  bool Add(const v1::Output& output, wire::TransferLink& link);
  // Writes those that differ, where nobody sees them yet.
  void Stage(wire::TransferLink& link);
  bool has_changes() const { return !staged_.empty(); }
  // Puts them in place, and returns their paths.
  std::vector<std::string> Commit(InputTime inputs_read);

 private:
  struct Present {
    FileDescriptor file;
    std::string identity;  // From before its pieces were known.
    std::map<FilePiece, uint64_t> offsets = {};
  };
  struct Source {
    const Present* present;
    uint64_t offset;
  };
  struct Staged {
    v1::Output output;
    FilePieces pieces;
    const Present* replaced;  // May be null.
    std::unique_ptr<AtomicFile> file = {};
  };
  struct Place {
    const AtomicFile* file;
    uint64_t offset;
  };
  // Where each piece that is still to be fetched goes.
  using Missing = std::map<FilePiece, std::vector<Place>>;

  // Notes those of `wanted` that the file has in their places. Returns whether it is just those.
  static bool Compare(Present& present, const Path& path, const FilePieces& wanted);
  std::optional<Source> SourceOf(const FilePiece& piece, const Staged& staged) const;
  void CopyPresent(const Staged& staged) const;
  static void FetchMissing(const Staged& staged, Missing& missing, wire::TransferLink& link);
  static void CheckAndWrite(const Staged& staged, const Missing::node_type& piece,
                            const std::vector<Bytes>& parts);

  const Path folder_;
  std::list<Present> present_;
  std::list<Staged> staged_;
};

}  // namespace ingot::cli
